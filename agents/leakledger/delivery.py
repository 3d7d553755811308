"""Delivers the spool to the service that the environment names."""

import math
import os
import threading
import time
from contextlib import closing

from leakledger import spool
from leakledger.drain import Drain, Outcome, Unavailable, one_line

__all__ = ["Outcome", "deliver", "named_server"]


def named_server() -> str | None:
    return os.environ.get("LEAKLEDGER_SERVER", "").strip() or None


def deliver(deadline_seconds: float | None = None) -> Outcome:
    """Post the spool, returning by the deadline whatever the network does. It never raises.

    With no LEAKLEDGER_SERVER nothing is posted: anyone could have bound a default port.
    """
    deadline = math.inf if deadline_seconds is None else time.monotonic() + deadline_seconds
    waiting = 0
    try:
        waiting = len(spool.waiting())
        server = named_server()
        return _post(server, deadline) if server and waiting else Outcome(waiting=waiting)
    except Unavailable as error:
        return Outcome(waiting=waiting, problem=one_line(str(error)))
    except Exception as error:
        return Outcome(waiting=waiting, problem=one_line(f"cannot deliver the spool: {error}"))


def _post(server: str, deadline: float) -> Outcome:
    from leakledger.posting import Poster

    # Made in this thread: one still loading certificates while the process exits can crash OpenSSL.
    poster = Poster(server, os.environ.get("LEAKLEDGER_TOKEN", "").strip(), deadline)
    drain = Drain(poster.send)

    def work() -> None:
        with closing(poster):
            drain.run()

    # Socket timeouts bound neither a name lookup nor an answer that trickles in. A daemon thread can be left.
    worker = threading.Thread(target=work, name="delivery", daemon=True)
    worker.start()
    worker.join(None if deadline == math.inf else deadline - time.monotonic())
    if worker.is_alive():
        drain.stop(poster.overdue())
    return drain.outcome()
