"""A ledger that the workload has overwritten in part. tests/run/test_gaps.py overwrites all of it."""

import pytest

from support.hostile import STATUS, assert_undecided
from support.programs import LOST, both
from support.tools import ROOT

SEEDS = 60


@pytest.fixture
def scene(built, monkeypatch):
    """This device of PoCL's has no threads, so it still works in a forked child."""
    monkeypatch.setenv("POCL_DEVICES", "basic")
    return lambda *arguments: both(built("scribbles.c", f"-I{ROOT}/agents/native"), *arguments)


def test_at_random(scene):
    audited = scene("at_random", "0", str(SEEDS))
    assert (audited.status, audited.stdout) == (STATUS, "finished\n")
    assert all(lost["bytes"] == 4001 * lost["blocks"] for lost in audited.findings(*LOST, space="device"))
    assert audited.blocks(*LOST, space="handle") == 0
    assert 0 < audited.blocks(*LOST) < SEEDS
    assert any("overwrote its ledger" in gap for gap in audited.gaps)
    assert not [gap for gap in audited.gaps if "audit failed" in gap]


@pytest.mark.parametrize("field", ["address", "born", "flags", "window", "drivers"])
def test_where_it_would_make_a_kept_block_look_lost(scene, field):
    assert_undecided(scene("aimed", field).report, "overwrote its ledger", "No GPU allocation")
