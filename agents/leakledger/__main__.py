"""Where the `leakledger` command starts."""

import os
import sys


def main() -> None:
    _put_pythonpath_last()
    from leakledger import commands

    _recover_killed_runs()
    commands.main()


def _recover_killed_runs() -> None:
    """`run` does this once its command is under way, and the daemon only for the jobs that it follows."""
    if sys.argv[1:2] in (["run"], ["agent"]):
        return
    from leakledger.run import manifest

    if folders := manifest.abandoned():
        from leakledger.run import recovery
        from leakledger.run.supervisor import say

        for line in recovery.catch_up(folders):
            say(line)


def _put_pythonpath_last() -> None:
    """PYTHONPATH is the workload's, whose Python may be another, unless it is how we were installed."""
    entries = {
        os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
    }
    if os.path.dirname(os.path.dirname(os.path.abspath(__file__))) not in entries:
        sys.path.sort(key=entries.__contains__)


if __name__ == "__main__":
    main()
