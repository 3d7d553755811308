"""The per-host agent and the `leakledger` command."""

from leakledger.api import (
    Checkpoint,
    Comparison,
    Held,
    checkpoint,
    compare,
    get_include,
    pool_alloc,
    pool_free,
)

__all__ = [
    "Checkpoint",
    "Comparison",
    "Held",
    "checkpoint",
    "compare",
    "get_include",
    "pool_alloc",
    "pool_free",
]
