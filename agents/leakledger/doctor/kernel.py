"""The GPUs' kernel drivers, and whether this user may open them."""

import os
from collections.abc import Iterator, Mapping
from functools import partial

from leakledger.doctor.checks import Check

_DEVICES = {"NVIDIA kernel driver": "/dev/nvidiactl", "AMD kernel driver": "/dev/kfd"}


def checks(versions: Mapping[str, str]) -> Iterator[Check]:
    for name, device in _DEVICES.items():
        check = partial(Check, section="drivers", name=name)
        version = versions.get(name)
        if os.access(device, os.R_OK | os.W_OK):
            yield check(status="ok", detail=f"{version or 'version unknown'}, {device}")
        elif os.path.exists(device):
            advice = "Join the group that owns it, usually render or video."
            yield check(status="warning", detail=f"you may not open {device}", advice=advice)
        elif version:
            advice = "In a container or a batch job, ask for a GPU."
            yield check(status="warning", detail=f"{version}, but there is no {device}", advice=advice)
        else:
            yield check(status="absent", detail="not loaded")
