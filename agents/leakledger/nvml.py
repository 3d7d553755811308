"""What NVIDIA's driver counts for a process."""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import pynvml

_FRESH_SECONDS = 0.25

_lock = threading.Lock()


class Reading(NamedTuple):
    counted: int | None  # None where the driver does not tell this process from others
    free: int  # on the fullest device that it uses


def read(pid: int, audited: Collection[int]) -> Reading | None:
    """`audited` is the run's processes that use a GPU now."""
    with _lock, suppress(pynvml.NVMLError):
        devices = _census(int(time.monotonic() / _FRESH_SECONDS))
        if own := [(users[pid], free) for users, free in devices if pid in users]:
            known = [used for used, _ in own if used is not None]
            return Reading(sum(known) if known else None, min(free for _, free in own))
        # In a container, the driver may give the host's process ids. A sole user can only be ours.
        busy = [(users, free) for users, free in devices if users] or devices
        strangers = {other for users, _ in busy for other in users}
        if len(busy) == 1:
            users, free = busy[0]
            alone = len(strangers) == len(audited) == 1 and not users.repeated
            return Reading(next(iter(users.values())) if alone else None, free)
    return None


def forget() -> None:
    """The next reading asks the driver again. Those that follow it closely share its answer."""
    with _lock:
        _census.cache_clear()


class _Users(dict[int, int | None]):
    repeated = False  # a sandbox gives all of its processes one id


@lru_cache(maxsize=1)
def _census(_period: int) -> list[tuple[_Users, int]]:
    return [(_users(device), int(pynvml.nvmlDeviceGetMemoryInfo(device).free)) for device in _devices()]


def _users(device: Any) -> _Users:
    users = _Users()
    with suppress(pynvml.NVMLError):
        for process in pynvml.nvmlDeviceGetComputeRunningProcesses(device):
            users.repeated |= process.pid in users
            users[process.pid] = None if process.pid in users else process.usedGpuMemory
    return users


@cache
def _devices() -> list[Any]:
    """NVML is not started on a machine without the driver, nor for a run that uses no GPU."""
    if os.path.exists("/dev/nvidiactl"):
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            return [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    return []
