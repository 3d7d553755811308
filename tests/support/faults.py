"""Reads the faults of a test program whose lines of interest end with a comment."""

from pathlib import Path


def only_fault(audited):
    assert len(audited.report["faults"]) == 1, audited.done.stderr
    return audited.report["faults"][0]


def marked(stack):
    """The comment that ends the innermost line of the test's program."""
    frame = next(frame for frame in stack if Path(frame["file"] or "").stem == "program")
    return Path(frame["file"]).read_text().splitlines()[frame["line"] - 1].partition("// ")[2]


def stacks_of(fault):
    return {
        "at": marked(fault["stack"]),
        **{each["role"]: marked(each["stack"]) for each in fault["related"]},
    }
