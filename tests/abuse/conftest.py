from functools import cache

import pytest

from support.cuda_double import build_libcuda
from support.hostile import SOURCES
from support.programs import build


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
    return str(build_libcuda(tmp_path_factory.mktemp("double"), "-Wl,-z,now"))
