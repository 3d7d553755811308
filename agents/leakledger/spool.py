"""Batches on disk, one a file, where they wait for a service.

A file appears whole, by a rename, and never changes. Nothing takes a lock: the service counts a repeated
batch once, so any number of writers and readers can share the folder.
"""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from leakledger import batching
from leakledger.home import home, private_folder
from leakledger_core.events import Batch, Event, RunStart

_SPOOL = "spool"
_SET_ASIDE = "set-aside"
_LAST_POSTED = "last-posted"
_UNFINISHED = ".part"
_ABANDONED_SECONDS = 24 * 3600


class Writer:
    """Numbers one sender's batches from 0, so a second writer of other events needs another `sender`."""

    def __init__(self, run_id: str, sender: str = "agent") -> None:
        self._next = Batch(run=run_id, sender=sender, sequence=0, events=())

    def write(self, events: Sequence[Event]) -> None:
        """Store the events durably as the next batches. A full disk raises `OSError` and stores none."""
        if not events:
            return
        folder = private_folder(_SPOOL)
        now = time.time_ns()
        staged: dict[Path, Path] = {}
        try:
            for group in batching.split(events):
                batch = self._number(group)
                descriptor, name = tempfile.mkstemp(suffix=_UNFINISHED, dir=folder)
                staged[Path(name)] = folder / f"{now:020}+{batch.run}+{batch.sender}+{batch.sequence:08}.json"
                with open(descriptor, "wb") as file:
                    file.write(batching.encode(batch))
                    file.flush()
                    os.fsync(descriptor)
            for unfinished, finished in staged.items():
                unfinished.rename(finished)
        except BaseException:
            for unfinished in staged:
                unfinished.unlink(missing_ok=True)
            raise
        _sync(folder)
        if os.environ.get("LEAKLEDGER_SERVER") and any(isinstance(event, RunStart) for event in events):
            _note_posted(self._next.run)

    def _number(self, events: tuple[Event, ...]) -> Batch:
        batch = self._next.model_copy(update={"events": events})
        self._next = self._next.model_copy(update={"sequence": batch.sequence + 1})
        return batch


def waiting() -> list[Path]:
    """The batches to deliver, oldest first."""
    return _files(home() / _SPOOL, ".json")


def origin(batch: Path) -> tuple[str, str] | None:
    """The run and sender of a batch. They are in its name, so they outlast damage to its content."""
    match batch.stem.split("+"):
        case [_, run, sender, _]:
            return run, sender
    return None


def first_batches() -> list[tuple[datetime, str]]:
    """When each run's first batch was written, and the run, for those that still have it here."""
    found = []
    for batch in waiting():
        match batch.stem.split("+"):
            case [written, run, sender, "00000000"] if written.isdecimal() and sender != _SET_ASIDE:
                found.append((datetime.fromtimestamp(int(written) / 1e9, UTC), run))
    return found


def last_posted() -> tuple[datetime, str] | None:
    """The latest run that was spooled for LEAKLEDGER_SERVER, and when. That service has others' runs too."""
    note = home() / _LAST_POSTED
    try:
        return datetime.fromtimestamp(note.stat().st_mtime, UTC), note.read_text(errors="replace")
    except FileNotFoundError:
        return None


def _note_posted(run_id: str) -> None:
    # The batches are stored by now, so a failure here must not read as a failure to spool them.
    with suppress(OSError):
        descriptor, name = tempfile.mkstemp(suffix=_UNFINISHED, dir=home() / _SPOOL)
        with open(descriptor, "w") as file:
            file.write(run_id)
        os.replace(name, home() / _LAST_POSTED)


def set_aside(batch: Path) -> Path:
    """Move a batch out of the way of the others, and return where it now is."""
    return batch.rename(private_folder(_SPOOL, _SET_ASIDE) / batch.name)


def already_set_aside() -> list[Path]:
    return _files(home() / _SPOOL / _SET_ASIDE, ".json")


def sweep() -> None:
    """Remove what writers that were killed left half written."""
    for path in _files(home() / _SPOOL, _UNFINISHED):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()


def _files(folder: Path, suffix: str) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(suffix)]
    except FileNotFoundError:
        return []


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
