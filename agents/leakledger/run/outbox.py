"""Where a run's events go: into its report, into the spool, and from there to the service."""

import threading
from collections.abc import Iterable

from leakledger import delivery, spool
from leakledger_core.events import Event, Site
from leakledger_core.state import RunState

_BACKGROUND_SECONDS = 30.0
_FINAL_SECONDS = 2.0


class Outbox:
    def __init__(self, run_id: str, upload: bool) -> None:
        self.state = RunState(run_id)
        self._writer = spool.Writer(run_id) if upload else None
        self._unspooled: list[Event] = []
        self._spool_problem: str | None = None
        self._delivering: threading.Thread | None = None
        self._delivery_problem: str | None = None

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if not (isinstance(event, Site) and event.id in self.state.sites):
                self.state.apply(event)
                self._unspooled += [event] if self._writer else []

    def send(self) -> None:
        """Spools what is new, and delivers it in the background."""
        if (
            self._spool()
            and delivery.named_server()
            and not (self._delivering and self._delivering.is_alive())
        ):
            self._delivering = threading.Thread(target=self._deliver, args=[_BACKGROUND_SECONDS], daemon=True)
            self._delivering.start()

    def finish(self) -> str | None:
        """Spools the rest, and returns what went wrong. A service that has just failed is not waited for."""
        if not self._spool():
            return self._spool_problem
        if self._delivering:
            self._delivering.join(_FINAL_SECONDS / 4)
            if self._delivering.is_alive():
                self._delivery_problem = "the service is slow to answer"
        if not self._delivery_problem and delivery.named_server():
            self._deliver(_FINAL_SECONDS)
        return (
            self._delivery_problem
            and f"the run waits in the spool for `leakledger flush`: {self._delivery_problem}"
        )

    def _spool(self) -> bool:
        if not self._writer:
            return False
        try:
            self._writer.write(self._unspooled)
        except OSError as error:
            self._spool_problem = (
                f"cannot spool the run: {error.strerror}; check LEAKLEDGER_HOME, or pass --no-upload"
            )
            return False
        self._unspooled = []
        return True

    def _deliver(self, seconds: float) -> None:
        self._delivery_problem = delivery.deliver(seconds).problem
