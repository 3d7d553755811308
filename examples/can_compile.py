"""Exits 0 if the first OpenCL device can compile a kernel.

The PoCL on PyPI cannot on a processor that its LLVM 14 does not know, such as AMD's Zen 5.
"""

import pyopencl

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
pyopencl.Program(context, "kernel void nothing(void) {}").build()
