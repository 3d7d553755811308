import pytest

from support.programs import build


@pytest.fixture
def program(tmp_path):
    """Builds C text that may use gpu.h."""
    return lambda text, *options: build(
        f'#include <signal.h>\n#include "gpu.h"\n{text}', tmp_path / "program", "-w", *options
    )
