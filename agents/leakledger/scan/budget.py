"""A scan's time limit, and the one way in which a scan gives up."""

import time


class Undecided(Exception):
    """The scan cannot prove anything. The message completes "could not be scanned: …"."""


class Budget:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._deadline = time.monotonic() + seconds

    def left(self) -> float:
        """Raises when there is none."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise Undecided(f"it needed more than {self.seconds:g} s (raise --scan-budget)")
        return left
