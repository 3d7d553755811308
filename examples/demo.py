"""`make demo`: audits a leaky program, posts the run to the embedded service, and asks it for the losses."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import httpx
import pyopencl
from rich.console import Console
from rich.table import Table

EXAMPLES = Path(__file__).resolve().parent
HOME = EXAMPLES.parent / ".demo"
PROGRAM = HOME / "leaky"
LEAKLEDGER = Path(sys.executable).with_name("leakledger")
KINDS = ("definite", "indirect", "possible", "reachable")
PLANTED = {"definite": 3, "indirect": 0, "possible": 0, "reachable": 1}

# Whichever service the user has named, the demo stays out of it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("LEAKLEDGER_")}
ENVIRONMENT["LEAKLEDGER_HOME"] = str(HOME)

console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


@dataclass(frozen=True)
class Workload:
    description: str
    environment: dict[str, str]


def build_for_cuda() -> Workload | None:
    if not (shutil.which("nvcc") and shutil.which("nvidia-smi")):
        return None
    if "GPU 0" not in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout:
        return None
    if subprocess.run(["nvcc", "-g", "-arch=native", EXAMPLES / "leaky.cu", "-o", PROGRAM]).returncode:
        console.print("nvcc cannot build the CUDA example, so the OpenCL one is used.")
        return None
    return Workload("examples/leaky.cu on the NVIDIA GPU", {})


def build_for_opencl() -> Workload:
    """The headers, the loader and PoCL all come from wheels, so the system needs no OpenCL."""
    headers = distribution("nvidia-cuda-opencl").locate_file("nvidia/cu13/include")
    libraries = Path(pyopencl.__file__).with_name(".libs")
    (loader,), (pocl,) = libraries.glob("libOpenCL*"), libraries.glob("libpocl*")
    source, device, environment = "leaky.c", opencl_gpu(), {}
    if not device:
        device = "PoCL, an OpenCL driver for the CPU"
        environment = {"OCL_ICD_VENDORS": str(pocl), "POCL_CACHE_DIR": str(HOME / "kernels")}
    probe = [sys.executable, str(EXAMPLES / "can_compile.py")]
    if subprocess.run(probe, env=ENVIRONMENT | environment, capture_output=True).returncode:
        console.print("The OpenCL driver cannot compile a kernel here, so the example only copies buffers.")
        source = "leaky_without_kernel.c"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    linking = [str(loader), "-Xlinker", f"-rpath={libraries}"]
    subprocess.run([*compiler, "-g", f"-I{headers}", EXAMPLES / source, *linking, "-o", PROGRAM], check=True)
    return Workload(f"examples/{source} on {device}", environment)


def opencl_gpu() -> str | None:
    """The loader lists platforms with GPUs first, and the example takes the first device."""
    with suppress(pyopencl.Error, IndexError):
        device = pyopencl.get_platforms()[0].get_devices()[0]
        if device.type & pyopencl.device_type.GPU:
            return device.name
    return None


@contextmanager
def service() -> Iterator[tuple[str, str]]:
    """Yields its URL and its token."""
    command = [str(LEAKLEDGER), "serve", "--port", "0"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        try:
            announced = process.stdout and re.search(r"http://\S+", process.stdout.readline())
            if not announced:
                sys.exit("The service did not start.")
            yield announced[0], (HOME / "token").read_text().strip()
        finally:
            process.terminate()


def show(rows: list[dict[str, Any]]) -> None:
    table = Table("library", "space", *KINDS, box=None)
    for row in rows:
        table.add_row(row["library"], row["space"], *(amount(**row[kind]) for kind in KINDS))
    console.print(table)


def amount(bytes: int, blocks: int) -> str:
    return f"{bytes:,} bytes\nin {blocks} block{'s' * (blocks > 1)}" if blocks else "-"


def step(title: str) -> None:
    console.print(f"\n== {title}", style="bold")


def main() -> None:
    HOME.mkdir(mode=0o700, exist_ok=True)
    workload = build_for_cuda() or build_for_opencl()
    # The service keeps earlier demos too.
    label = f"demo={uuid.uuid4().hex[:8]}"
    with service() as (url, token):
        step(f"Auditing {workload.description}")
        posting = {"LEAKLEDGER_SERVER": url, "LEAKLEDGER_TOKEN": token, "no_proxy": "127.0.0.1"}
        command = [str(LEAKLEDGER), "run", "--label", label, "--", str(PROGRAM)]
        if subprocess.run(command, env=ENVIRONMENT | workload.environment | posting).returncode:
            sys.exit("The example failed; its own message is above the report.")

        query = f"{url}/api/v1/losses?label={label}"
        step(f"Losses by library, from GET {query}")
        answer = httpx.get(query, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
        rows = answer.raise_for_status().json()["items"]
        show(rows)

    found = {kind: sum(row[kind]["blocks"] for row in rows if row["space"] == "device") for kind in KINDS}
    if found != PLANTED:
        sys.exit(f"The example drops three blocks and keeps one, but the service says {found}.")
    step("The service has stopped. To start it again, with this run:")
    home, leakledger = (shlex.quote(os.path.relpath(path)) for path in (HOME, LEAKLEDGER))
    console.print(f"  LEAKLEDGER_HOME={home} {leakledger} serve")


if __name__ == "__main__":
    main()
