import pyopencl
from arrays import FIXED, queue, steps

events = []
for _ in steps():
    events.append(pyopencl.enqueue_marker(queue))  # leak event_per_call.events[...]
    if FIXED:
        events.pop().wait()
