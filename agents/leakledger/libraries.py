"""Where the native libraries are installed."""

from pathlib import Path

_FOLDER = Path(__file__).parent / "lib"

PRELOADED = _FOLDER / "libleakledger.so"
MARK = _FOLDER / "libleakledger-mark.so"
