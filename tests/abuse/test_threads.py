"""Many threads, tiny stacks, and calls that are left without returning."""

import os
import resource

import pytest

from support.hostile import STATUS, assert_right, planted
from support.programs import LOST, both


def test_64_threads_that_free_each_others_blocks(built):
    report = both(built("threads.c"), "many").report
    assert_right(report, lost=64, kept=64 * 70)
    sites = [site for site in report["sites"] if site["space"] == "device"]
    assert sum(site["frees"] for site in sites) == 64 * 100
    assert report["faults"] == []


def test_exit_while_64_threads_allocate(built):
    """One of them may hold a lock that the copier needs, and then there is a gap."""
    audited = both(built("threads.c"), "exit_among_many")
    found = planted(audited.report)
    assert found["keep", "reachable"] == 1
    assert found["lose", "definite"] == 1 or (audited.gaps and not audited.blocks(*LOST))


def test_no_call_becomes_a_cancellation_point(built):
    audited = both(built("threads.c"), "cancellation_pending")
    assert "reached 1, cancelled 1" in audited.stdout
    assert_right(audited.report, kept=5001)


@pytest.mark.parametrize("call", ["allocation", "release"])
@pytest.mark.parametrize("way", ["exception", "long_jump", "cancellation"])
def test_leaving_a_hook_without_returning(built, way, call):
    audited = both(built("leaving.cpp"), way, call)
    assert (audited.status, audited.report["faults"]) == (STATUS, [])
    assert_right(audited.report)


def test_everything_for_the_first_time_on_the_smallest_stack(built, libcuda):
    """A relative path makes us ask for the absolute one."""
    program, folder = built("loading.c"), os.path.dirname(libcuda)
    audited = both(program, "tiny_stack", "./libcuda.so.1", "and fork", cwd=folder)
    assert (audited.status, audited.stdout) == (STATUS, "")
    assert_right(audited.report, lost=2, kept=2)
    assert [fault["kind"] for fault in audited.report["faults"]] == ["invalid-free"]


def test_a_coroutine_on_the_heap_with_no_limit_on_the_stack(built, libcuda):
    if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the stack has a hard limit")
    unlimited = ("sh", "-c", 'ulimit -s unlimited && exec "$@"', "sh")
    audited = both(*unlimited, built("loading.c"), "coroutine_on_the_heap", libcuda)
    assert audited.status == STATUS
    assert_right(audited.report, kept=2)
