import json
import os
import re

import pytest

from support.logs import LOGS, TEXT
from support.service import serving
from support.tools import leakledger

LOG = LOGS / "lossy.log"


def imported(*arguments, **options):
    done = leakledger("import", "--json", "-", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_report_goes_to_the_terminal_and_to_a_file(tmp_path, home):
    done = leakledger("import", "--no-upload", "--json", tmp_path / "report.json", LOG)
    assert (done.returncode, done.stderr) == (0, "")
    assert "lossy.c:12" in done.stdout
    assert json.loads((tmp_path / "report.json").read_text())["totals"]["host"]["definite"]["bytes"] == 148
    assert not (home / "spool").exists()


def test_the_same_bytes_and_labels_are_one_run(home):
    first = imported("--label", "a=1", "--label", "b=2", LOG)
    again = imported("--label", "b=2", "--label", "a=1", "-", LOG, input=TEXT)
    assert first["run"]["id"] == again["run"]["id"]
    batches = [re.sub(r'"time":"[^"]+"', "", path.read_text()) for path in (home / "spool").iterdir()]
    assert len(batches) == 2
    assert batches[0] == batches[1]
    assert imported(LOG)["run"]["id"] != first["run"]["id"]


def test_a_repeated_import_counts_once_in_the_service(tmp_path):
    with serving(tmp_path / "service") as service:
        first, _ = (imported(LOG, env=os.environ | service.environment) for _ in range(2))
        assert [run["id"] for run in service.get("runs")["items"]] == [first["run"]["id"]]
        assert service.get(f"runs/{first['run']['id']}/report") == first


def test_several_logs_are_one_run():
    report = imported(LOG, LOGS / "lossy.xml")
    assert (len(report["processes"]), report["totals"]["host"]["definite"]["bytes"]) == (2, 296)


def test_suppressed_losses_pass_the_gate_and_stay_counted(tmp_path):
    assert leakledger("import", "--fail-on", "definite", LOG).returncode == 23
    (tmp_path / "known.supp").write_text("leak:^lose_\n")
    report = imported("--fail-on", "definite", "--suppressions", tmp_path / "known.supp", LOG)
    assert report["totals"]["host"]["definite"]["bytes"] == 148
    assert report["findings"][0]["suppressed"] == "leak:^lose_"


def test_a_gpu_suppression_may_begin_beyond_the_allocator(tmp_path):
    (tmp_path / "known.supp").write_text("{\nknown\nMemcheck:Leak\nsrc:solver.cu:38\n}\n")
    report = imported("--suppressions", tmp_path / "known.supp", LOGS / "compute-sanitizer.log")
    assert [finding["bytes"] for finding in report["findings"] if finding["suppressed"]] == [1024]


def test_a_cut_log_fails_the_gate_as_incomplete():
    assert leakledger("import", "--fail-on", "definite", "-", input=TEXT[:300]).returncode == 24


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"The LEAK SUMMARY: was fine.\n", "no known log"),
        (b"==12== NVPROF is profiling process 12\n", "no known log"),
        (bytes(range(256)), "no known log"),
        (b"PK\x03\x04", "zip archive"),
        (b"\x1f\x8bnot gzip at all", "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line(tmp_path, home, content, message):
    if content is not None:
        (tmp_path / "bad.log").write_bytes(content)
    done = leakledger("import", LOG, tmp_path / "bad.log")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(f"leakledger: .*bad.log.*{message}.*\n", done.stderr)
    assert not (home / "spool").exists()


def test_the_report_never_replaces_the_log(tmp_path):
    (tmp_path / "a.log").write_text(TEXT)
    assert leakledger("import", "--json", tmp_path / "a.log", tmp_path / "a.log").returncode == 2
    assert (tmp_path / "a.log").read_text() == TEXT
