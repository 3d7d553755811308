"""Fixtures that several folders' conftest.py take in."""

import pytest

from support.programs import PROGRAMS, build


@pytest.fixture
def program(tmp_path):
    """Builds C text that may use gpu.h."""
    return lambda text, *options, name="program": build(
        f'#include <signal.h>\n#include "gpu.h"\n{text}', tmp_path / name, "-w", *options
    )


@pytest.fixture(scope="session")
def overwritten(tmp_path_factory):
    """Loses one buffer and keeps one, without compiling a kernel."""
    return build(PROGRAMS / "either" / "overwritten.c", tmp_path_factory.mktemp("small") / "overwritten")
