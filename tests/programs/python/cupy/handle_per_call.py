from arrays import FIXED, steps, zeros
from cupy_backends.cuda.libs import cublas

zeros(1)
handles = []
for _ in steps(20, 0.04):
    handles.append(cublas.create())  # leak
    if FIXED:
        cublas.destroy(handles.pop())
