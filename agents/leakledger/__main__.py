"""Where the `leakledger` command starts."""

import os
import sys


def main() -> None:
    _put_pythonpath_last()
    from leakledger import commands

    commands.main()


def _put_pythonpath_last() -> None:
    """PYTHONPATH is the workload's, whose Python may be another, unless it is how we were installed."""
    entries = {
        os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
    }
    if os.path.dirname(os.path.dirname(os.path.abspath(__file__))) not in entries:
        sys.path.sort(key=entries.__contains__)


if __name__ == "__main__":
    main()
