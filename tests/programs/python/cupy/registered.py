import numpy
from arrays import FIXED, SIZE, steps, zeros
from cupy.cuda import runtime

zeros(1)
batches = [numpy.zeros(SIZE) for _ in range(150)]
for step in steps():
    runtime.hostRegister(batches[step].ctypes.data, batches[step].nbytes, 0)  # leak
    if FIXED:
        runtime.hostUnregister(batches[step].ctypes.data)
