import pyopencl
from arrays import FIXED, SIZE, context, steps

buffers = []
for _ in steps():
    buffers.append(pyopencl.Buffer(context, 0, SIZE))  # leak plain_buffers.buffers[...]
    if FIXED:
        buffers[-1].release()
