"""Builds the program that applies commands to a real ledger."""

import subprocess

from support.headers import NATIVE, NATIVE_OPTIONS
from support.tools import ROOT, need


def build_driver(folder):
    programs = ROOT / "tests" / "native" / "programs"
    sources = [programs / "ledger_driver.c", programs / "standalone.c", *NATIVE.glob("ledger/*.c")]
    subprocess.run(
        [need("cc"), *NATIVE_OPTIONS, "-O2", *sources, "-pthread", "-o", folder / "driver"], check=True
    )
    return folder / "driver"
