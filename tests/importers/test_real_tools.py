"""What the installed sanitizers, gdb and glibc print for a program whose mistakes are known."""

import os
import subprocess
from pathlib import Path

import pytest

from support.logs import only_fault, report_of, totals
from support.tools import need

SOURCE = Path(__file__).with_name("programs") / "misuse.cpp"


def built(folder, *options):
    subprocess.run([need("g++"), "-g", "-w", *options, SOURCE, "-o", folder / "misuse"], check=True)
    return folder / "misuse"


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    return built(tmp_path_factory.mktemp("asan"), "-fsanitize=address")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return built(tmp_path_factory.mktemp("plain"))


def output(*command, **environment):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": os.environ | environment}
    return subprocess.run(command, **options).stdout


def name(stack):
    return stack[0].function.partition("(")[0]


@pytest.mark.parametrize("options", ["", "color=always", "symbolize=0", "report_objects=1"])
def test_leaks(sanitized, options):
    report = report_of(output(sanitized, "leak", LSAN_OPTIONS=options))
    assert report.complete
    assert totals(report) == {"definite": (148, 2), "indirect": (48, 1)}
    assert {finding.library for finding in report.findings} == {"application"}


def test_leaks_beyond_the_limit_are_unattributed(sanitized):
    report = report_of(output(sanitized, "leak", LSAN_OPTIONS="max_leaks=1"))
    assert {f.library: f.bytes for f in report.findings} == {"application": 100, "unattributed": 96}


@pytest.mark.parametrize(
    ("mode", "kind", "function", "size", "related"),
    [
        ("double-free", "double-free", "drop", 16, {"first freed": "drop", "allocated": "make"}),
        ("invalid-free", "invalid-free", "drop", 16, {"allocated": "make"}),
        ("mismatched-free", "mismatched-free", "drop", 4, {"allocated": "main"}),
        ("use-after-free", "use-after-free", "peek", 16, {"freed": "drop", "allocated": "make"}),
        ("overflow", "invalid-access", "peek", 16, {"allocated": "make"}),
        ("crash", "crash", "peek", None, {}),
        ("too-big", "out-of-memory", "make", 1 << 52, {}),
    ],
)
def test_errors(sanitized, mode, kind, function, size, related):
    report = report_of(output(sanitized, mode))
    (fault,) = report.faults
    assert (fault.kind, name(fault.stack), fault.bytes, fault.library) == (
        kind,
        function,
        size,
        "application",
    )
    assert {each.role: name(each.stack) for each in fault.related} == related
    assert "no leak check" in report.gaps[0]


def test_a_leak_check_under_gdb_is_a_gap(sanitized):
    report = report_of(output(need("gdb"), "-nx", "-batch", "-ex", "run", "--args", sanitized, "leak"))
    assert "cannot run under gdb" in report.gaps[0]


@pytest.mark.parametrize("mode", ["double-free", "invalid-free"])
def test_glibc_alone(plain, mode):
    fault = only_fault(output("bash", "-c", 'ulimit -c 0; "$0" "$1"; true', plain, mode))
    assert (fault.kind, fault.count, fault.responsible) == (mode, 1, "unknown")


@pytest.mark.parametrize("command", ["bt", "bt full", "thread apply all bt", "with width 60 -- bt"])
@pytest.mark.parametrize(("mode", "function"), [("crash", "peek"), ("double-free", "drop")])
def test_gdb(plain, command, mode, function):
    commands = [word for each in ("run", command, "up", "bt 1", "continue") for word in ("-ex", each)]
    log = output("prlimit", "--core=0", need("gdb"), "-nx", "-batch", *commands, "--args", plain, mode)
    fault = only_fault(log)
    assert (fault.kind, fault.count, fault.library) == (mode, 1, "application")
    assert [frame.function for frame in fault.stack] == [function, "main"]
