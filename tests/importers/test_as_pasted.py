"""Logs as people have them give the report of the clean log."""

import bz2
import gzip
import html
import lzma
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakledger.errors import UserError
from leakledger.importers import source
from support.logs import TEXT, TOTALS, XML, report_of, results, totals


def each_line(template):
    return lambda log: "".join(template.format(line, n=n) + "\n" for n, line in enumerate(log.splitlines()))


def wrapped(log, width, quote=""):
    options = {"break_long_words": False, "break_on_hyphens": False}
    return "".join(
        f"{quote}{part}\n" for line in log.splitlines() for part in textwrap.wrap(line, width, **options)
    )


CHANGES = {
    "CRLF": lambda log: log.replace("\n", "\r\n"),
    "BOM": lambda log: log.encode("utf-8-sig"),
    "PowerShell": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda log: gzip.compress(log.encode()),
    "bzip2": lambda log: bz2.compress(log.encode()),
    "xz": lambda log: lzma.compress(log.encode()),
    "quoted": each_line("> > {}"),
    "timestamps": each_line("2025-01-02T03:04:05.{n:07}Z {}"),
    "ctest": each_line("12: {}"),
    "mpirun": each_line("[1,0]<stderr>:{}"),
    "line numbers": each_line("{n:6}\t{}"),
    "coloured": each_line("\x1b[1;31m{}\x1b[0m"),
    "double-spaced": each_line("{}\n"),
    "HTML": lambda log: (
        "<pre>" + html.escape(log).replace("\n", "<br>\n").replace("  ", "&nbsp; ") + "</pre>"
    ),
    "fenced": lambda log: f"I get this:\n```\n{log}```\nAny idea?",
    "after much else": lambda log: "make: nothing to be done\n" * 30_000 + log,
}
TEXT_CHANGES = {
    "program output": each_line("{}\nstep {n} (loss: 0.5)"),
    "time stamps of valgrind's": lambda log: re.sub(r"==(\d+)==", r"==00:00:00:01.234 \1==", log),
    "no indentation": lambda log: re.sub(" +", " ", log),
    "no blank lines": lambda log: re.sub(r"==\d+== \n", "", log),
    "one paragraph": lambda log: log.replace("\n", " "),
    "terminal": lambda log: re.sub(r"(.{80})(?=.)", "\\1\n", log),
    "mail archive": lambda log: each_line("</I>&gt;<i> {}")(html.escape(wrapped(log, 66))),
}


@pytest.mark.parametrize("log", [TEXT, XML], ids=["text", "xml"])
@pytest.mark.parametrize("change", CHANGES)
def test_either_format(log, change):
    assert results(report_of(CHANGES[change](log))) == results(report_of(log))


@pytest.mark.parametrize("change", TEXT_CHANGES)
def test_text(change):
    changed, clean = report_of(TEXT_CHANGES[change](TEXT)), report_of(TEXT)
    assert changed.complete
    assert changed.findings == clean.findings
    assert [fault.fingerprint for fault in changed.faults] == [fault.fingerprint for fault in clean.faults]


@pytest.mark.parametrize("mark", ["", "==PID=="])
def test_without_pids(mark):
    assert report_of(re.sub(r"==\d+==", mark, TEXT)).findings == report_of(TEXT).findings


@given(st.integers(60, 100), st.sampled_from(["", "> ", ">> "]))
def test_wrapped_at_any_width(width, quote):
    log = TEXT.replace("lose_list (", "void lose<std::pair<int, long> >(std::pair<int, long> const&, int) (")
    assert results(report_of(wrapped(log, width, quote))) == results(report_of(log))


@pytest.mark.parametrize("log", [wrapped(TEXT, 66), XML], ids=["text", "xml"])
@pytest.mark.parametrize("piece", [150, 333, 1000])
def test_the_size_of_the_pieces_changes_nothing(log, piece, monkeypatch):
    whole = results(report_of(log))
    monkeypatch.setattr(source, "PIECE", piece)
    assert results(report_of(log)) == whole


@given(st.sampled_from([TEXT, XML]), st.floats(0.1, 1))
def test_a_log_cut_anywhere_has_a_gap_or_the_whole_result(log, share):
    report = report_of(log[: int(len(log) * share)])
    found = totals(report)
    assert not report.complete or found == TOTALS
    assert all(found.get(kind, (0, 0))[0] <= TOTALS[kind][0] for kind in TOTALS)


def test_a_cut_gzip_file_keeps_what_came_before():
    report = report_of(gzip.compress(TEXT.encode())[:-12])
    assert totals(report) == TOTALS
    assert "compressed file is cut short" in report.gaps[0]


EDITS = st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=8) | st.just(b"9" * 40))


@given(st.sampled_from([TEXT, XML]), st.lists(EDITS, max_size=12))
def test_any_damage_gives_a_report_or_a_refusal(log, edits):
    content = log.encode()
    for where, removed, added in edits:
        at = int(len(content) * where)
        content = content[:at] + added + content[at + removed :]
    try:
        report = report_of(content)
    except UserError:
        return
    assert sum(row.definite.bytes for row in report.libraries) == report.totals["host"].definite.bytes
