import pytest

from support.programs import PROGRAMS, build
from support.tools import ROOT


@pytest.fixture(scope="session")
def leaky(tmp_path_factory):
    return build(ROOT / "examples" / "leaky.c", tmp_path_factory.mktemp("leaky") / "leaky")


@pytest.fixture(scope="session")
def overwritten(tmp_path_factory):
    """Loses one buffer and keeps one, without compiling a kernel."""
    return build(PROGRAMS / "either" / "overwritten.c", tmp_path_factory.mktemp("small") / "overwritten")


@pytest.fixture
def program(tmp_path):
    """Builds C text that may use gpu.h."""
    return lambda text, *options, name="program": build(
        f'#include "gpu.h"\n{text}', tmp_path / name, *options
    )
