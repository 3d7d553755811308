"""The ledger's layout. native/ledger/layout.h explains each field, and a test holds this file against it."""

from enum import IntEnum, IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

LEDGER_MAGIC = 0x0152454744454C4C
HEADER_BYTES = 64 * 1024
EXTENT_BYTES = 256 * 1024
MAX_EXTENTS = 8192
MAX_DEPTH = 64
MAX_DRIVERS = 32
MAX_PIECES = 1024
WINDOW_BYTES = 16 * 1024 * 1024
LIFETIME_BUCKETS = 10
NAME_BYTES = 48
COMMAND_BYTES = 4096
MODULE_SHIFT = 48
ADDRESS_BITS = 47
LEAF_SHIFT = 26
GRANULE_SHIFT = 4
PAGE_SHIFT = 12


class Table(IntEnum):
    BLOCKS = 1
    SITES = 2
    MODULES = 3


class Space(IntEnum):
    HANDLE = 0
    DEVICE = 1
    PINNED = 2
    MANAGED = 3


class Type(IntEnum):
    """The block types that the scan treats specially."""

    HOLD = 1
    CL_SVM = 3
    CL_USM = 4
    CUDA_POINTER = 6
    CUDA_RESERVATION = 9
    CUDA_PHYSICAL = 10
    CUDA_MAPPING = 11


class Block(IntFlag):
    RANGE = 1 << 0
    CONTENTS = 1 << 1
    SPARSE = 1 << 2
    HIDDEN = 1 << 3
    UNPROVABLE = 1 << 4
    HOST = 1 << 5
    ORPHANED = 1 << 9


class Fact(IntFlag):
    FULL = 1 << 0
    VALGRIND = 1 << 1
    BLIND = 1 << 2
    GLIBC_HEAP = 1 << 3
    NESTED_STACKS = 1 << 4
    PYTHON = 1 << 5
    PYTHON_GONE = 1 << 6


class Tag(IntFlag):
    START = 1 << 0
    END = 1 << 1
    HALF = 1 << 2
    LENT = 1 << 3
    RETIRED = 1 << 4


class Piece(IntEnum):
    FAILED = 0
    COPIED = 1
    GONE = 2


class Occasion(IntEnum):
    EXIT = 1
    CONTEXT = 2
    USER = 3


def struct(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


BLOCK = struct(
    born="u8",
    address="u8",
    size="u8",
    parent="u8",
    context="u8",
    site="u4",
    references="u4",
    retains=("u4", 2),
    next_free="u4",
    flags="u2",
    type="u1",
    parent_type="u1",
)
SITE = struct(
    allocations="u8",
    frees="u8",
    allocated_bytes="u8",
    live_bytes="u8",
    peak_bytes="u8",
    bytes_at_peak="u8",
    peak_number="u8",
    lifetimes=("u8", LIFETIME_BUCKETS),
    space="u4",
    depth="u4",
    call=f"S{NAME_BYTES}",
    frames=("u8", MAX_DEPTH),
)
MODULE = struct(build_id_bytes="u4", build_id=("u1", 60), path="S4032")
SPACE_TOTAL = struct(live_bytes="u8", peak_bytes="u8", peak_number="u8")
DRIVER = struct(start="u8", end="u8", tls_module="u8", tls_bytes="u8")
FACTS = struct(flags="u8", tags="u8", drivers=(DRIVER, MAX_DRIVERS))
PIECE = struct(born="u8", offset="u8", length="u8", block="u4", status="u4")
MAILBOX = struct(
    asked="u4",
    answered="u4",
    thread="u4",
    count="u4",
    running="u4",
    tls_depth="u4",
    window="u8",
    pieces=(PIECE, MAX_PIECES),
)
HEADER = struct(
    magic="u8",
    exited="u8",
    pid="u4",
    counts=("u4", len(Table) + 1),
    command_bytes="u4",
    spaces=(SPACE_TOTAL, len(Space)),
    facts=FACTS,
    mailbox=MAILBOX,
    unhooked=f"S{NAME_BYTES}",
    executable="S4096",
    command=("u1", COMMAND_BYTES),
    extents=("u1", MAX_EXTENTS),
)
REQUEST = struct(
    occasion="u4", thread="u4", context="u8", stack="u8", registers=("u8", 6), ledger=f"S{NAME_BYTES}"
)

RECORDS = {Table.BLOCKS: BLOCK, Table.SITES: SITE, Table.MODULES: MODULE}


def has(blocks: Records, flags: Block) -> NDArray[np.bool_]:
    """Which blocks have any of the flags."""
    return np.asarray(blocks["flags"] & int(flags) != 0)
