"""A `leakledger run` that a test talks to while it goes on."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from support.tools import LEAKLEDGER, leakledger


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return result


class Running:
    def __init__(self, *command, options=(), **keywords):
        self._folder = tempfile.TemporaryDirectory()
        self._json = Path(self._folder.name, "report.json")
        arguments = [LEAKLEDGER, "run", "--json", self._json, *options, "--", *map(str, command)]
        self.process = subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **keywords
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure and self.process.poll() is None:
            for process in psutil.Process(self.process.pid).children(recursive=True):
                process.kill()
        self.finish()
        self.process.stdout.close()
        self._folder.cleanup()

    def expect(self, line):
        assert self.process.stdout.readline().strip() == line

    def send(self, line=""):
        print(line, file=self.process.stdin, flush=True)

    def wait_for_auditor(self):
        """It is the child that runs the same command as its parent, and is ready once it has threads."""
        supervisor = psutil.Process(self.process.pid)

        def ready():
            forks = [child for child in supervisor.children() if child.cmdline() == supervisor.cmdline()]
            return next((fork for fork in forks if fork.num_threads() > 1), None)

        return wait_for(ready)

    def scan(self, pid=None):
        done = leakledger("scan", "--json", "-", pid or self.process.pid)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def finish(self):
        self.process.stdin.close()
        return self.process.wait(120)

    def report(self):
        return json.loads(self._json.read_text())
