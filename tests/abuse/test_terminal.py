"""Ctrl-C, Ctrl-Z and `fg`, typed to a real shell on a pseudo-terminal. Each dialogue is held bare too."""

import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from support.hostile import assert_right, assert_undecided
from support.running import wait_for
from support.tools import LEAKLEDGER, need

CTRL_C, CTRL_Z = "\x03", "\x1a"


class Shell:
    def __init__(self, program, prefix):
        self._command = [*prefix, program, "job"]
        self._unread = ""
        bash = [need("bash"), "--norc", "--noediting", "-i"]
        self.pid, self._terminal = pty.fork()
        if not self.pid:
            os.execve(bash[0], bash, os.environ | {"PS1": "<status $?>", "HISTFILE": "", "TERM": "dumb"})
        self.expect("<status 0>")

    def type(self, keys, answer):
        os.write(self._terminal, keys.encode())
        return self.expect(answer)

    def expect(self, pattern):
        """Returns all that came up to there."""
        while not (found := re.search(pattern, self._unread)):
            assert select.select([self._terminal], [], [], 60)[0], self._unread
            self._unread += os.read(self._terminal, 4096).decode(errors="replace")
        before, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return before

    def start(self, *handled, ending=""):
        line = shlex.join(map(str, [*self._command, *map(int, handled)]))
        return psutil.Process(int(self.type(f"{line}{ending}\n", r"ready \d+\s").split()[-1]))

    def resume(self, job):
        self.type("fg\n", "job")
        wait_for(lambda: job.status() != psutil.STATUS_STOPPED)

    def close(self):
        for process in [*psutil.Process(self.pid).children(recursive=True), psutil.Process(self.pid)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        os.waitpid(self.pid, 0)
        os.close(self._terminal)


@pytest.fixture
def held(built, tmp_path):
    """Holds a dialogue with the bare job and then with the audited one, and returns the report."""

    def held(dialogue):
        for prefix in [], [LEAKLEDGER, "run", "--json", tmp_path / "report", "--"]:
            shell = Shell(built("keyboard.c"), prefix)
            try:
                dialogue(shell)
            finally:
                shell.close()
        return json.loads((tmp_path / "report").read_text())

    return held


def test_ctrl_c_ends_the_job(held):
    def dialogue(shell):
        shell.start()
        shell.type(CTRL_C, "<status 130>")

    assert_right(held(dialogue))


def test_ctrl_z_and_fg(held):
    def dialogue(shell):
        job = shell.start()
        for _ in range(3):
            assert "Stopped" in shell.type(CTRL_Z, "<status 148>")
            assert job.status() == psutil.STATUS_STOPPED
            shell.resume(job)
            shell.type("hello\n", "heard hello")
        assert "Stopped" not in shell.type("end\n", "<status 3>")

    assert_right(held(dialogue))


def test_a_job_that_handles_both_keys_gets_each_once_and_stays_in_front(held):
    def dialogue(shell):
        shell.start(signal.SIGINT, signal.SIGTSTP)
        shell.type(CTRL_C, "got SIGINT")
        shell.type(CTRL_Z, "got SIGTSTP")
        rest = shell.type("hello\n", "heard hello") + shell.type("end\n", r"<status \d+>")
        assert ("got" in rest, rest.endswith("<status 3>")) == (False, True)

    assert_right(held(dialogue))


def test_a_job_that_stops_itself_and_is_continued_from_elsewhere(held):
    def dialogue(shell):
        job = shell.start()
        shell.type("stop\n", "<status 147>")
        job.resume()
        shell.expect("heard stop")
        # It now reads from the background, which stops it again.
        wait_for(lambda: job.status() == psutil.STATUS_STOPPED)
        job.kill()
        wait_for(lambda: all(each.status() == "zombie" for each in psutil.Process(shell.pid).children()))

    assert_undecided(held(dialogue), "was killed")


def test_a_job_in_the_background_that_wants_the_terminal(held):
    def dialogue(shell):
        job = shell.start(ending=" &")
        shell.type("wait %1\n", "<status 149>")
        shell.resume(job)
        shell.type("end\n", "<status 3>")

    assert_right(held(dialogue))


def test_these_tests_pass_in_the_background():
    """A shell without job control starts a background command with SIGINT and SIGQUIT ignored."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"{__file__}::test_ctrl_c_ends_the_job",
    ]
    done = subprocess.run(["sh", "-c", '"$@" & wait $!', "sh", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
