"""Real interpreters of each version that a workload may use. `.ci/pythons` installs them."""

import os
import shutil
from pathlib import Path

from support.tools import missing

VERSIONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
FREE_THREADED = "3.14t"


def need_python(version):
    if folder := os.environ.get("TEST_PYTHONS"):
        python = Path(folder, version, "bin", "python").absolute()
        if python.exists():
            return str(python)
    return shutil.which(f"python{version}") or missing(f"Python {version} (see .ci/pythons)")
