import os

import pytest

from support.cuda_double import PROGRAMS, build_libcuda
from support.programs import Audited, build
from support.vendors import cuda_headers


@pytest.fixture(scope="session")
def libcuda(tmp_path_factory):
    return build_libcuda(tmp_path_factory.mktemp("double"))


@pytest.fixture
def compiled(libcuda, tmp_path):
    def compiled(text, *options, name="program", linked=True):
        options = ("-D_GNU_SOURCE", f"-I{cuda_headers()}", f"-I{PROGRAMS}", *options)
        text = f'#include "on_double.h"\n{text}'
        return build(text, tmp_path / name, *options, libcuda if linked else "-DNOT_LINKED", api=None)

    return compiled


@pytest.fixture
def audit(libcuda):
    def audit(*command, **variables):
        environment = os.environ | {"LD_LIBRARY_PATH": str(libcuda.parent)} | variables
        audited = Audited(*command, options=["--no-upload"], env=environment)
        assert audited.status == 0, audited.done.stderr
        return audited

    return audit
