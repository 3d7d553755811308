"""The workloads of tests/abuse, and what an audit of one must say."""

from collections import Counter

from support.programs import LOST, findings
from support.tools import ROOT

SOURCES = ROOT / "tests" / "abuse" / "programs"
STATUS = 3  # of a scene that plays to its end


def planted(report):
    """Counts the blocks from `lose` and `keep` by their kind. No other block may be called lost."""
    counts = Counter()
    for finding in findings(report):
        functions = [(frame["function"] or "").removesuffix("()") for frame in finding["stack"]]
        maker = next((name for name in ("lose", "keep") if name in functions), None)
        assert maker == "lose" or finding["kind"] not in LOST, finding
        if maker:
            counts[maker, finding["kind"]] += finding["blocks"]
    return counts


def assert_right(report, lost=1, kept=1, gaps=()):
    """`gaps` has some words of each gap."""
    assert_gaps(report, *gaps)
    assert planted(report) == Counter({("lose", "definite"): lost, ("keep", "reachable"): kept})


def assert_undecided(report, *gaps):
    """No loss is proved, and the report says why."""
    assert_gaps(report, *gaps)
    assert not report["complete"]
    assert not {kind for _, kind in planted(report)} & {*LOST}


def assert_gaps(report, *words):
    gaps = report["gaps"]
    assert all(any(each in gap for gap in gaps) for each in words), gaps
    assert all(any(each in gap for each in words) for gap in gaps), gaps
