"""Leaves out what a program printed about a fault that a checker in the same log explains better."""

from collections.abc import Sequence

from leakledger.importers.observed import Error, Process


def beyond_the_checkers(overheard: Sequence[Error], processes: Sequence[Process]) -> list[Error]:
    errors = [error for process in processes for error in process.errors]
    explained = {error.kind for error in errors}
    if any(error.in_kernel and error.kind not in ("uninitialised", "other") for error in errors):
        explained.add("device-fault")
    if errors and any(process.aborted for process in processes):
        explained.add("crash")
    # A backtrace of a crash may be another program's, and says more than the checker did.
    return [
        error
        for error in overheard
        if error.kind not in explained or (error.trace.frames and error.space == "host")
    ]
