import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a state folder of its own, and knows of no service or daemon."""
    for name in [name for name in os.environ if name.startswith("LEAKLEDGER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LEAKLEDGER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LEAKLEDGER_SOCKET", "none")
    return tmp_path / "home"
