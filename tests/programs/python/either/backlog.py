"""One thread allocates and, in the twin, another frees."""

import queue
import threading

from arrays import FIXED, SIZE, steps, zeros

results = queue.Queue()


def produce():
    for _ in steps():
        results.put(zeros(SIZE))  # leak backlog.results


producer = threading.Thread(target=produce)
producer.start()
for _ in range(150 if FIXED else 0):
    results.get()
producer.join()
