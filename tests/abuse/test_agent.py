"""`leakledger run` is killed or stopped while the workload waits for its scan."""

import json
import signal

import psutil
import pytest

from support.hostile import STATUS, assert_right, planted
from support.running import Running, wait_for
from support.tools import leakledger


def victims(run, names):
    return [
        run.wait_for_auditor() if name == "auditor" else psutil.Process(run.process.pid) for name in names
    ]


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def assert_honest(report):
    """The scan may have got through first."""
    if report["complete"]:
        assert_right(report)
    assert ("keep", "definite") not in planted(report)


WHO = ["auditor", "supervisor", "auditor supervisor"]


@pytest.mark.parametrize("moment", ["waiting", "held"])
@pytest.mark.parametrize("who", WHO)
def test_killed(built, who, moment):
    """The workload's own deadline is far off, so it is not that which lets it go."""
    with Running(built("plain.c"), "slow_to_scan", options=["--scan-budget", "600"]) as run:
        workload = psutil.Process(int(run.process.stdout.readline()))
        auditor, chosen = run.wait_for_auditor(), victims(run, who.split())
        if moment == "waiting":
            auditor.suspend()
        run.send()
        run.expect("finished")
        if moment == "waiting":
            wait_for(lambda: workload.net_connections("unix"))
        else:
            wait_for(lambda: workload.status() == psutil.STATUS_TRACING_STOP)
        for process in chosen:
            process.kill()
        if who == "supervisor":
            auditor.resume()
        wait_for(lambda: has_ended(workload) and has_ended(auditor))
        assert run.finish() == (STATUS if who == "auditor" else -signal.SIGKILL)

    def recovered():
        done = leakledger("report", "last", "--format", "json")
        report = json.loads(done.stdout) if done.returncode == 0 else None
        return report if report and planted(report) else None

    report = wait_for(recovered, 20)
    assert_honest(report)
    assert planted(report).total() == 2


@pytest.mark.parametrize("who", WHO)
def test_stopped_while_the_threads_are_held(built, who):
    """Its own deadline is cut from 12 s, only to shorten the test."""
    command = "env", "LEAKLEDGER_PATIENCE_MS=2000", built("plain.c"), "slow_to_scan"
    with Running(*command, options=["--scan-budget", "2"]) as run:
        workload = psutil.Process(int(run.process.stdout.readline()))
        run.wait_for_auditor()
        chosen = victims(run, who.split())
        run.send()
        wait_for(lambda: workload.status() == psutil.STATUS_TRACING_STOP)
        for process in chosen:
            process.suspend()
        run.expect("finished")
        assert run.finish() == STATUS
        assert_honest(run.report())


def test_an_earlier_report_does_not_pass_for_that_of_a_killed_audit(built, tmp_path):
    path = tmp_path / "report.json"
    path.write_text('{"complete": true}')
    with Running(built("plain.c"), "leak_and_wait", options=["--json", path]) as run:
        run.wait_for_auditor().kill()
        assert run.finish() == STATUS
    assert path.read_text() == ""
