"""Runs on numbered days, for the tests of issues."""

from datetime import timedelta

from leakledger_core.state import RunState
from support.samples import NOON, checkpoint, end, site, start, verdict


def day(number):
    return NOON + timedelta(days=number)


def stamp(number):
    return day(number).isoformat().replace("+00:00", "Z")


def began(number, workload="train", job=None, **fields):
    labels = {name: value for name, value in {"workload": workload, "job": job}.items() if value}
    return start(**{"time": day(number), "labels": labels} | fields)


def losing(sizes, number=1, **fields):
    """The sites and the checkpoint of a process that lost these bytes, by fingerprint."""
    verdicts = (verdict(name, bytes=size) for name, size in sizes.items())
    return [*(site(name, fingerprint=name, **fields) for name in sizes), checkpoint(*verdicts, number=number)]


def ran(number, sizes=None, *extra, versions=None, exit_code=0, **fields):
    """A run of half a day."""
    ending = end(time=day(number + 0.5), versions=versions or {}, exit_code=exit_code, processes=1)
    return [began(number, **fields), *losing(sizes or {}), *extra, ending]


def report(events, run="r"):
    return RunState(run, events).report()
