"""The oldest glibc that a workload may use, the newest, and this machine's. `.ci/glibcs` installs them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from support.tools import missing

NAMES = ("oldest", "system", "newest")


@dataclass(frozen=True)
class Glibc:
    sysroot: Path | None = None
    libraries: Path | None = None
    options: tuple = ()  # that build a program to run on it
    variables: dict = field(default_factory=dict)  # that choose an OpenCL driver which loads there


def need_glibc(name):
    if name == "system":
        return Glibc()
    prefix = Path(os.environ.get("TEST_GLIBCS", ""), name).absolute()
    if not (prefix / ".ready").exists():
        missing(f"the {name} glibc (see .ci/glibcs)")
    if name == "newest":
        libraries = prefix / "usr/lib/x86_64-linux-gnu"
        return Glibc(prefix, libraries, _run_on(libraries))
    sysroot = prefix / "x86_64-conda-linux-gnu/sysroot"
    libraries, others = sysroot / "lib64", prefix / "lib"
    options = (f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", f"-L{others}")
    options += (f"-I{prefix}/include", *_run_on(libraries), f"-Wl,-rpath,{others}")
    return Glibc(sysroot, libraries, options, {"OCL_ICD_VENDORS": str(prefix / "etc/OpenCL/vendors")})


def _run_on(libraries):
    """DT_RPATH, unlike DT_RUNPATH, also serves the libraries that a program loads."""
    return (f"-Wl,--dynamic-linker,{libraries}/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{libraries}",)
