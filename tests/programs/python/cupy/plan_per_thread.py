import threading

import cupy
from arrays import FIXED, steps

x = cupy.ones(100_003, "complex64")
plans = []


def transform():
    plan = cupy.cuda.cufft.Plan1d(x.size, cupy.cuda.cufft.CUFFT_C2C, 1)  # leak
    if not FIXED:
        plans.append(plan)


for _ in steps(30, 0.03):
    thread = threading.Thread(target=transform)
    thread.start()
    thread.join()
