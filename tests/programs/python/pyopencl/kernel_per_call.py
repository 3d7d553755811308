import pyopencl
from arrays import FIXED, context, steps

program = pyopencl.Program(context, "kernel void nothing() {}").build()
kernels = {}
for step in steps():
    kernels[0 if FIXED else step] = pyopencl.Kernel(program, "nothing")  # leak kernel_per_call.kernels[...]
