"""Forks, chains of exec, daemons and descriptors."""

import os

import pytest

from support.hostile import SOURCES, STATUS, assert_gaps, assert_right, assert_undecided, planted
from support.programs import Audited, both, build
from support.tools import ROOT, missing


@pytest.fixture
def scene(built, monkeypatch):
    """This device of PoCL's has no threads, so it still works in a forked child."""
    monkeypatch.setenv("POCL_DEVICES", "basic")
    return lambda *arguments: both(built("processes.c"), *arguments)


def test_fork_while_other_threads_allocate(scene):
    audited = scene("fork_while_allocating")
    assert audited.stdout == "finished\n"
    assert_right(audited.report, lost=9, kept=9)


def test_fork_while_another_thread_lists_the_libraries(scene):
    assert_right(scene("fork_while_listing_libraries").report, lost=2, kept=2)


def test_a_fork_that_runs_no_handlers_leaves_the_parents_ledger_alone(scene):
    assert_right(scene("fork_without_handlers").report, kept=2)


def test_a_chain_through_every_way_to_start_a_program(scene):
    assert_right(scene("chain", "elfpvso" * 2).report)


@pytest.mark.parametrize("way", ["execv", "posix_spawn", "vfork", "system", "fexecve", "execveat"])
def test_a_chain_that_clears_the_environment(scene, way):
    link = {"execv": "c", "posix_spawn": "P", "vfork": "V", "system": "S", "fexecve": "F", "execveat": "A"}[
        way
    ]
    audited = scene("chain", f"ep{link}e")
    assert_undecided(audited.report, "No GPU allocation", "started without LD_PRELOAD")


def test_an_exec_that_fails(scene):
    audited = scene("failed_exec")
    assert audited.stdout == "1\n1\n1\nfinished\n"
    assert_right(audited.report)


def test_a_daemon_that_ends_before_the_command(scene):
    assert_right(scene("daemon_awaited").report, kept=5001)


def test_a_daemon_that_outlives_the_run(built, tmp_path):
    """Its ledger has to grow after the run's folder has gone."""
    ready, go = tmp_path / "ready", tmp_path / "go"
    os.mkfifo(ready), os.mkfifo(go)
    with open(os.open(ready, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as from_daemon:
        script = '"$0" daemon_at_work "$1" "$2"; head -n 1 "$1"'
        audited = Audited("sh", "-c", script, built("processes.c"), ready, go)
        go.write_text("")
        os.set_blocking(from_daemon.fileno(), True)
        assert from_daemon.read() == b"done\n"
    assert (audited.status, audited.stdout) == (0, "ready\n")
    assert_undecided(audited.report, "was still running")
    assert planted(audited.report) == {("lose", "live"): 1, ("keep", "live"): 1}


def test_descriptors_that_are_closed_and_used_again(scene, tmp_path):
    audited = scene("reuse_descriptors", tmp_path / "file")
    assert audited.stdout == "40, 0 bytes\nfinished\n"
    assert_right(audited.report, kept=12000)


def test_no_descriptor_left(scene):
    assert_undecided(scene("no_descriptor_left").report, "was full")


def test_no_descriptor_left_for_a_childs_ledger(scene):
    assert_right(scene("no_descriptor_for_a_child").report, gaps=["no room for its ledger"])


def test_a_child_that_becomes_another_user(scene):
    if os.geteuid():
        missing("root")
    audited = scene("child_drops_privileges")
    assert audited.status == STATUS
    assert_gaps(audited.report, "could not write to the run's folder")
    assert planted(audited.report)["lose", "definite"] == 1


@pytest.mark.parametrize(("how", "children"), [("raw", 1), ("in a signal handler", 40)])
def test_a_fork_that_no_handler_can_tidy_up_after(tmp_path, how, children):
    include = ROOT / "agents" / "leakledger" / "include"
    audited = both(build(SOURCES / "forks.c", tmp_path / "forks", "-w", "-O2", f"-I{include}"), how)
    assert audited.stdout == "0 failed\n"
    with_own_pool = [
        p for p in audited.report["processes"] if "child" in [pool["name"] for pool in p["pools"]]
    ]
    assert (len(with_own_pool), len(audited.report["processes"])) == (children, children + 1)
