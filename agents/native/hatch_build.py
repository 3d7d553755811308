"""Compiles the native libraries when the package is built or installed."""

import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeBuild(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run(["make", "-C", str(Path(self.root, "agents", "native"))], check=True)
        build_data["artifacts"].append("/agents/leakledger/lib/libleakledger*.so")
        # They do not link to Python, so one wheel serves every version of it.
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
