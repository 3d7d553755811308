"""AMD's devices, from the files that amdgpu and its compute driver, KFD, keep in sysfs."""

import re
from pathlib import Path

from leakledger_core.heartbeat import MAX_PROCESSES, Device, DeviceProcess
from leakledger_core.terms import MAX_COUNT, MAX_NAME, storable

_AMD = "0x1002"
_KFD = "class/kfd/kfd"


def read(sysfs: Path) -> list[Device]:
    nodes = sorted(sysfs.glob("class/drm/renderD*"), key=lambda node: (len(node.name), node.name))
    nodes = [node for node in nodes if _text(node / "device/vendor") == _AMD]
    compute_ids = _compute_ids(sysfs) if nodes else {}
    return [
        Device(
            vendor="amd",
            index=index,
            name=_text(node / "device/product_name"),
            uuid=_text(node / "device/unique_id"),
            total_bytes=_number(node / "device/mem_info_vram_total"),
            used_bytes=_number(node / "device/mem_info_vram_used"),
            processes=_processes(sysfs, compute_ids[node.name]) if node.name in compute_ids else (),
        )
        for index, node in enumerate(nodes)
    ]


def _compute_ids(sysfs: Path) -> dict[str, int]:
    """KFD's id for each render node."""
    ids = {}
    for node in sysfs.glob(f"{_KFD}/topology/nodes/*"):
        minor = re.search(
            r"^drm_render_minor (\d+)$", _text(node / "properties", 1 << 16) or "", re.MULTILINE
        )
        if minor and (gpu := _number(node / "gpu_id")):
            ids[f"renderD{minor[1]}"] = gpu
    return ids


def _processes(sysfs: Path, gpu: int) -> tuple[DeviceProcess, ...]:
    found = [
        DeviceProcess(pid=int(file.parent.name), bytes=size)
        for file in sysfs.glob(f"{_KFD}/proc/*/vram_{gpu}")
        if file.parent.name.isdecimal() and (size := _number(file))
    ]
    return tuple(sorted(found, key=lambda process: -(process.bytes or 0))[:MAX_PROCESSES])


def _text(file: Path, limit: int = MAX_NAME) -> str | None:
    try:
        return storable(file.read_text(errors="replace").strip(), limit) or None
    except OSError:
        return None


def _number(file: Path) -> int | None:
    text = _text(file) or ""
    # KFD's counter can wrap below zero.
    return int(text) if text.isdecimal() and int(text) <= MAX_COUNT else None
