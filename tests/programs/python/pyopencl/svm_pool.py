import pyopencl.tools
from arrays import FIXED, SIZE, context, steps

pool = pyopencl.tools.SVMPool(pyopencl.tools.SVMAllocator(context))
blocks = []
for _ in steps():
    blocks.append(pool(SIZE))  # leak svm_pool.blocks[...]
    if FIXED:
        blocks[-1].release()
