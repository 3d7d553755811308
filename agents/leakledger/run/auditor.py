"""The auditor: follows the run's ledgers until the workload ends, and then reports."""

import os
import resource
import select
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from leakledger import output, site_rules, terminal
from leakledger.errors import UserError
from leakledger.ledger.file import DamagedLedger
from leakledger.run import baseline, coverage, faults, launch, manifest, recovery
from leakledger.run.outbox import Outbox
from leakledger.run.process import Process
from leakledger.run.processes import Processes, Scans
from leakledger.run.sites import Sites
from leakledger.run.supervisor import WAIT_STATUS, Audit, say
from leakledger.scan.judge import Judgement
from leakledger.versions import versions
from leakledger_core.events import Event, Gap, RunEnd
from leakledger_core.gate import gate
from leakledger_core.report import Report
from leakledger_core.state import NOT_ENDED, RunState
from leakledger_core.terms import storable

_POLL_SECONDS = 0.25
_MOST_FAILURES = 5
_LONGEST_BETWEEN_WATCHES = 10.0
_SECONDS_FOR_STRAGGLERS = 1.0
_SECONDS_FOR_RECOVERY = 2.0
_SECONDS_BETWEEN_NEWS = 5.0  # new growth or a fault is posted this soon, whenever the next checkpoint is due


def main(audit: Audit) -> int:
    """Returns the status that `--fail-on` asks for."""
    plan = audit.plan
    # Each process and each of their libraries is an open file.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    auditor = _Auditor(audit)
    recovering = _recover_others()
    wait_status = auditor.follow()
    report = auditor.conclude(wait_status)
    # A command that outlives a killed supervisor keeps its ledgers, for a recovery once it has ended.
    if wait_status is not None:
        manifest.withdraw(audit.folder)
    elif not (plan.upload and auditor.outlived):
        manifest.withdraw(audit.folder)
        shutil.rmtree(audit.folder, ignore_errors=True)
    problems = auditor.outbox.finish()
    if recovering:
        with suppress(subprocess.TimeoutExpired):
            recovering.wait(_SECONDS_FOR_RECOVERY)
        problems.append("an earlier run was killed, so its ledgers are being recovered")
    status = 0
    if plan.baseline:
        status, lines = baseline.judge(report, plan.baseline, vendors=plan.fail_on_vendors)
        problems += lines
    elif plan.fail_on in ("definite", "possible"):
        status = gate(report, plan.fail_on, vendors=plan.fail_on_vendors)
    try:
        if plan.json:
            output.write_json(report, plan.json)
    except UserError as error:
        say(str(error))
    with suppress(OSError):
        if sys.stderr:
            terminal.show(report, sys.stderr)
            sys.stderr.flush()
    for problem in problems:
        say(problem)
    return status


def _recover_others() -> "subprocess.Popen[bytes] | None":
    """Here, so that the job's start does not wait, and in a process that can outlast or crash without us."""
    with suppress(OSError):
        if manifest.abandoned():
            command, null = [sys.executable, "-P", "-m", "leakledger", "flush"], subprocess.DEVNULL
            return subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
    return None


class _Auditor:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._rules = site_rules.load_rules()
        self._suppressions = audit.plan.suppressions or site_rules.load_suppressions(())
        self._sites = Sites(self._rules, self._suppressions)
        self._failures: set[str] = set()
        self._crashed: set[int] = set()
        self._processes = Processes(audit, self._sites, self._answer_user, self._post, self._step)
        self._watch = coverage.Watch(audit.supervisor_pid)
        self._recording = threading.Lock()
        self.outlived = False  # by the command
        self.outbox = Outbox(audit.manifest.run, audit.plan.upload, audit.folder, audit.supervisor_pid)
        self.outbox.add([recovery.start_of(audit.manifest)])
        threading.Thread(target=self._processes.serve, daemon=True).start()
        with suppress(UserError):
            self._add_gaps(coverage.program_gaps(launch.find_program(audit.plan.command[0])))

    def follow(self) -> int | None:
        """Returns the workload's wait status, or None if the supervisor was killed."""
        poller = select.poll()
        poller.register(self._audit.supervisor, select.POLLIN)
        started = last_checkpoint = time.monotonic()
        next_watch, next_checkpoint = started, started + self._audit.plan.checkpoint_seconds
        spent = 0.0
        self._send()
        while not poller.poll(_POLL_SECONDS * 1000):
            running = self._close_ended()
            news = [process for process in running if self._record_faults(process, ended=False)]
            if (now := time.monotonic()) >= next_watch:
                with self._step():
                    self._add_gaps(self._watch.look(self._processes.pids))
                for process in running:
                    with self._step():
                        news += [process] if self._processes.watch(process) else []
                # The first look at a stack is slow, so only two slow looks in a row make the next wait.
                before, spent = spent, time.monotonic() - now
                pause = min((now - started) / 10, _LONGEST_BETWEEN_WATCHES)
                next_watch = now + max(pause, 4 * min(before, spent))
            if news:
                next_checkpoint = min(next_checkpoint, max(now, last_checkpoint + _SECONDS_BETWEEN_NEWS))
            if now >= next_checkpoint:
                manifest.note_alive(self._audit.folder)
                for process in running:
                    self._record(process, ended=False)
                self._send()
                last_checkpoint = time.monotonic()
                next_checkpoint = last_checkpoint + self._audit.plan.checkpoint_seconds
        with suppress(OSError):
            if message := self._audit.supervisor.recv(WAIT_STATUS.size):
                return int(WAIT_STATUS.unpack(message)[0])
        return None

    def conclude(self, status: int | None) -> Report:
        ended = datetime.now(UTC)
        self.outlived = manifest.workload_runs(self._audit.folder)
        # Workers often exit just after the process that started them.
        deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
        while ((running := self._close_ended()) or self._watch.left_running()) and status is not None:
            if time.monotonic() > deadline and not any(process.busy.locked() for process in running):
                break
            time.sleep(0.01)
        for process in self._close_ended():
            self._record(process, ended=False)
        with self._recording:
            self.outbox.add(self._last_events(status))
            processes = len(self.outbox.state.checkpoints)
            self.outbox.add(
                [
                    RunEnd(
                        time=ended,
                        processes=processes,
                        versions=versions(self._processes.libraries),
                        **recovery.ending(status),
                    )
                ]
            )
            self.outbox.save()
            return self.outbox.state.report()

    def _last_events(self, status: int | None) -> list[Event]:
        gaps: list[str] = []
        with self._step():
            gaps += [
                *self._watch.conclude(self._processes.pids),
                *coverage.unaudited_gaps(self._audit.folder),
            ]
        events: list[Event] = [Gap(message=gap) for gap in [*gaps, *sorted(self._failures)[:_MOST_FAILURES]]]
        if not any(checkpoint.usage for checkpoint in self.outbox.state.checkpoints.values()):
            events.append(Gap(message=coverage.NOTHING_SEEN))
        died = status is not None and os.WIFSIGNALED(status) and os.WTERMSIG(status) in faults.FATAL
        if status and died and self._processes.pids and not (self._crashed or self._audit.plan.valgrind):
            events.append(faults.unseen_crash(self._rules, os.WTERMSIG(status)))
        if self._audit.plan.valgrind:
            from leakledger import memcheck

            events += memcheck.events(self._audit.folder, self._rules, self._suppressions)
        if status is None:
            events.append(Gap(message="leakledger was killed before the command had ended."))
        return events

    def _close_ended(self) -> list[Process]:
        """Records the processes that have ended, and returns the rest."""
        with self._step():
            for pid, fault in faults.crashes(self._rules, self._sites, self._audit.folder):
                self._crashed.add(pid)
                self._post([fault])
                self._save()
        running, ended = [], []
        for process in self._processes.current():
            if process.has_ended() and process.busy.acquire(blocking=False):
                self._record_steps(process)
                self._record_faults(process, ended=True)
                self._record(process, ended=True)
                ended.append(process)
            else:
                running.append(process)
                self._record_steps(process)
                with self._step(), suppress(DamagedLedger):
                    process.catalogue.open_modules()
        # A ledger goes only once what it said is on disk, so that a kill loses neither.
        if ended:
            self._save()
        for process in ended:
            self._processes.close(process)
            process.busy.release()
        return running

    def _record(self, process: Process, *, ended: bool, fresh: Judgement | None = None) -> list[Event]:
        with self._step(), self._recording:
            sites, checkpoint = process.checkpoint(ended=ended, fresh=fresh)
            events: list[Event] = [*sites, checkpoint]
            if not fresh and (checkpoint.usage or checkpoint.gaps or checkpoint.number > 1):
                self.outbox.add(events)
            return events
        return []

    def _record_steps(self, process: Process) -> None:
        with self._step(), suppress(DamagedLedger):
            if (
                self._audit.plan.all_events
                and process.ledger.started()
                and (events := list(process.tracer.drain()))
            ):
                self._post(events)
                self._send()

    def _record_faults(self, process: Process, *, ended: bool) -> bool:
        with self._step(), suppress(DamagedLedger):
            if process.ledger.started() and (found := process.faults(ended=ended)):
                self._post([*found])
                return True
        return False

    @contextmanager
    def _step(self) -> Iterator[None]:
        """What fails for one process, or once, must not cost the run its report."""
        try:
            yield
        except Exception as error:
            self._failures.add(storable(f"Part of the audit failed: {type(error).__name__}: {error}"))

    def _post(self, events: list[Event]) -> None:
        with self._recording:
            self.outbox.add(events)

    def _answer_user(self, scans: Scans) -> bytes:
        state = RunState(self.outbox.state.id)
        state.start = self.outbox.state.start
        for process, judgement in scans:
            with process.busy:
                for event in [] if process.closed else self._record(process, ended=False, fresh=judgement):
                    state.apply(event)
        report = state.report()
        gaps = [gap for gap in report.gaps if gap != NOT_ENDED]
        gaps += [] if report.sites else ["No GPU allocation of this process has been observed so far."]
        return (
            report.model_copy(update={"gaps": tuple(gaps), "complete": not gaps}).model_dump_json().encode()
        )

    def _add_gaps(self, gaps: list[str]) -> None:
        with self._recording:
            self.outbox.add(Gap(message=gap) for gap in gaps if gap not in self.outbox.state.gaps)

    def _save(self) -> None:
        with self._recording:
            self.outbox.save()

    def _send(self) -> None:
        with self._recording:
            self.outbox.send()
