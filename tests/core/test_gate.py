import pytest

from leakledger_core.events import Gap
from leakledger_core.gate import gate
from leakledger_core.state import RunState
from support.samples import checkpoint, end, site, start, verdict


def report(*events):
    return RunState("r", [start(), *events, end()]).report()


@pytest.mark.parametrize(
    ("kind", "on_definite", "on_possible"),
    [("definite", 23, 23), ("indirect", 23, 23), ("possible", 0, 23), ("reachable", 0, 0), ("live", 0, 0)],
)
def test_a_threshold_includes_the_surer_kinds(kind, on_definite, on_possible):
    result = report(site(), checkpoint(verdict(kind=kind)))
    assert (gate(result, "definite"), gate(result, "possible")) == (on_definite, on_possible)


def test_handles_count():
    assert gate(report(site(space="handle"), checkpoint(verdict(bytes=0))), "definite") == 23


def test_a_suppressed_finding_does_not_count():
    assert gate(report(site(), checkpoint(verdict(suppressed="known"))), "definite", vendors=True) == 0


@pytest.mark.parametrize(
    ("party", "status"), [("driver", 0), ("runtime", 0), ("library", 23), ("unknown", 23)]
)
def test_vendors_losses_count_only_when_asked_for(party, status):
    result = report(site(responsible=party), checkpoint(verdict()))
    assert (gate(result, "definite"), gate(result, "definite", vendors=True)) == (status, 23)


def test_an_incomplete_audit_does_not_pass():
    assert gate(report(Gap(message="Static.")), "definite") == 24


def test_a_loss_outranks_an_incomplete_audit():
    assert gate(report(Gap(message="Static."), site(), checkpoint(verdict())), "definite") == 23
