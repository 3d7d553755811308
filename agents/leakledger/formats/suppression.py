"""A suppression, in valgrind's syntax, for the stack of one issue."""

from leakledger_core.names import file_name
from leakledger_core.sightings import Description
from leakledger_core.terms import Frame

_FRAMES = 12
_ANY = "..."


def suppression(issue: Description) -> str | None:
    """None for a fault, and for a loss with no stack. Like a fingerprint, it outlasts moved lines."""
    if not issue.space or not issue.stack:
        return None
    first = issue.stack[0]
    is_create_call = issue.call is not None and issue.call in (first.function or "")
    steps = _opening(issue, is_create_call)
    for frame in issue.stack[:_FRAMES]:
        step = _step(frame)
        # A stack leaves out a library's own frames above its create call, and unnamed ones vary by version.
        more = [step, _ANY] if step.startswith("obj:") or (is_create_call and frame is first) else [step]
        if len(more) == 1 or steps[-2:] != more:
            steps += more
    lines = [f"issue {issue.fingerprint}", "Memcheck:Leak", *steps]
    return "{\n" + "".join(f"   {line}\n" for line in lines) + "}\n"


def _opening(issue: Description, is_create_call: bool) -> list[str]:
    """A match begins at the innermost frame for host memory, and otherwise may begin where the stack does."""
    if issue.space != "host":
        return []
    return [_ANY, f"fun:*{_pattern(issue.call)}*"] if issue.call and not is_create_call else [_ANY]


def _step(frame: Frame) -> str:
    # Every Python script has a function called <module>.
    if frame.function and not frame.function.startswith("<"):
        return f"fun:{_pattern(frame.symbol or frame.function)}"
    if frame.file:
        return f"src:{_pattern(file_name(frame.file))}"
    module, library, _ = file_name(frame.module or "").partition(".so")
    return f"obj:*/{_pattern(module)}{library and '.so*'}" if module else "obj:*"


def _pattern(name: str) -> str:
    """The syntax has no escapes."""
    return "".join(c if c.isprintable() and c != "*" else "?" for c in name.strip()) or "*"
