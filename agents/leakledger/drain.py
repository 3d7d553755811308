"""Empties the spool into a receiver: a service over HTTP, or the one in this process."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from leakledger import spool
from leakledger_core.events import Gap

BATCH_MISSING = "Some of this run's events were damaged or refused on their way to the service."
_GAP_SENDER = "set-aside"


class Refused(Exception):
    """The receiver will never take this batch."""


class Unavailable(Exception):
    """The receiver takes no batch for now."""


@dataclass(frozen=True)
class Outcome:
    delivered: int = 0
    waiting: int = 0
    problem: str | None = None


class Drain:
    """One attempt at emptying the spool. Another thread may ask for its outcome so far."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._delivered = 0
        self._passed_over: list[str] = []
        self._stopped_by: str | None = None

    def run(self) -> None:
        tried: set[Path] = set()
        try:
            spool.sweep()
            while batches := [batch for batch in spool.waiting() if batch not in tried]:
                for batch in batches:
                    tried.add(batch)
                    self._deliver(batch)
        except Unavailable as error:
            self.stop(str(error))
        # Whatever goes wrong here, the batches are safe on disk and the job's status must not change.
        except Exception as error:
            self.stop(f"cannot empty the spool: {error}")

    def stop(self, why: str) -> None:
        self._stopped_by = self._stopped_by or why

    def outcome(self) -> Outcome:
        return Outcome(self._delivered, len(spool.waiting()), self.problem())

    def problem(self) -> str | None:
        problems = self._passed_over[:1]
        if len(self._passed_over) > 1:
            problems.append(f"{len(self._passed_over) - 1} more could not be delivered either")
        if self._stopped_by:
            problems.append(self._stopped_by)
        return one_line("; ".join(problems)) or None

    def _deliver(self, batch: Path) -> None:
        try:
            body = batch.read_bytes()
        except FileNotFoundError:
            return  # Another process has delivered it.
        except OSError as error:
            self._passed_over.append(f"cannot read {batch}: {error.strerror}")
            return
        try:
            self._send(body)
        except Refused as error:
            self._set_aside(batch, str(error))
        else:
            batch.unlink(missing_ok=True)
            self._delivered += 1

    def _set_aside(self, batch: Path, why: str) -> None:
        with suppress(FileNotFoundError):
            self._passed_over.append(f"a batch was refused ({why}) and is kept as {spool.set_aside(batch)}")
        # Without a gap, a run that lost its verdicts would read as complete and clean.
        match spool.origin(batch):
            case (run, sender) if sender != _GAP_SENDER:
                with suppress(OSError, ValueError):
                    spool.Writer(run, _GAP_SENDER).write([Gap(message=BATCH_MISSING)])


def one_line(text: str) -> str:
    """Text from a server or a file name, with nothing in it that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text)
