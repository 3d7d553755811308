from functools import cache

import pytest

from support.hostile import SOURCES
from support.programs import build
from support.tools import ROOT
from support.vendors import cuda_headers


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Builds a file of programs/ once. Its functions are bound at the start, since that takes much stack."""

    @cache
    def built(name, *options, api="opencl"):
        output = tmp_path_factory.mktemp("built") / name.partition(".")[0]
        return str(build(SOURCES / name, output, "-w", "-D_GNU_SOURCE", "-Wl,-z,now", *options, api=api))

    return built


@pytest.fixture(scope="session")
def libcuda(tmp_path_factory):
    options = (
        "-shared",
        "-fPIC",
        "-D_GNU_SOURCE",
        f"-I{cuda_headers()}",
        "-Wl,-Bsymbolic,-z,now,-soname,libcuda.so.1",
    )
    path = tmp_path_factory.mktemp("double") / "libcuda.so.1"
    return str(build(ROOT / "tests" / "native" / "programs" / "libcuda.c", path, *options, api=None))
