"""A scan's time limit, and the one way in which a scan gives up."""

import time


class Undecided(Exception):
    """The scan cannot prove anything. The message completes "could not be scanned: …"."""


class Budget:
    def __init__(self, seconds: float, overrun: str | None = None) -> None:
        """`overrun` is what to say when it has run out."""
        self.overrun = overrun or f"it needed more than {seconds:g} s (raise --scan-budget)"
        self._deadline = time.monotonic() + seconds

    def left(self) -> float:
        """Raises when there is none."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise Undecided(self.overrun)
        return left
