"""The daemon's heartbeats beside nvidia-smi. Other tests may be using the GPU meanwhile."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.tools import LEAKLEDGER, need

pytestmark = pytest.mark.gpu

MIB = 2**20
HELD = 768 * MIB
HOLDER = f"""
import ctypes, sys
cuda, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t({HELD})) == 0
print("holding", flush=True)
sys.stdin.read()
"""


class Collector(BaseHTTPRequestHandler):
    """Stands in for the service, which the GPU machine need not be able to run."""

    def do_POST(self):
        self.server.heartbeats.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def heartbeats(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.heartbeats = queue.Queue()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        command = [LEAKLEDGER, "agent", "--server", f"http://127.0.0.1:{server.server_port}"]
        command += ["--socket", tmp_path / "socket", "--heartbeat-every", "0.1"]
        with subprocess.Popen(command, env=os.environ | {"LEAKLEDGER_TOKEN": "token"}) as daemon:
            yield server.heartbeats
            daemon.kill()
        server.shutdown()


def smi(query):
    lines = subprocess.check_output([need("nvidia-smi"), query, "--format=csv,noheader,nounits"], text=True)
    return [line.split(", ") for line in lines.splitlines() if ", " in line]


def around(heartbeats, query):
    """nvidia-smi's answer, and the heartbeats from just before it until just after."""
    while heartbeats.qsize() > 1:
        heartbeats.get()
    beats = [heartbeats.get(timeout=10)]
    answer = smi(query)
    return answer, beats + [heartbeats.get(timeout=10) for _ in range(heartbeats.qsize() + 1)]


def agreement(heartbeats, query, theirs, ours, seconds):
    """Others allocate meanwhile, so it waits for one moment when both give the same figures, to a MiB."""
    deadline, seen = time.monotonic() + seconds, []
    while not seen or time.monotonic() < deadline:
        answer, beats = around(heartbeats, query)
        expected = sorted(theirs(answer))
        for found in (sorted(ours(beat)) for beat in beats):
            seen.append((expected, found))
            if len(found) == len(expected) and all(
                a[0] == b[0] and abs(a[1] - b[1]) <= 1 for a, b in zip(expected, found, strict=True)
            ):
                print(f"{query}: nvidia-smi {expected}, daemon {found}")
                return found
    pytest.fail(f"{query} never agreed. nvidia-smi's and the daemon's last figures: {seen[-6:]}")


def test_the_daemons_figures_agree_with_nvidia_smi(heartbeats):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        assert holder.stdout.readline() == "holding\n"

        rows, (*_, beat) = around(heartbeats, "--query-gpu=index,uuid,name,memory.total,driver_version")
        assert beat["problems"] == []
        assert len(rows) == len(beat["devices"]) > 0
        for (index, uuid, name, total, driver), device in zip(rows, beat["devices"], strict=True):
            assert (device["index"], device["uuid"], device["name"]) == (int(index), uuid, name)
            assert device["total_bytes"] / MIB == pytest.approx(int(total), abs=1)
            assert beat["versions"]["NVIDIA kernel driver"] == driver

        used = agreement(
            heartbeats,
            "--query-gpu=uuid,memory.used",
            lambda rows: [(uuid, int(size)) for uuid, size in rows],
            lambda beat: [(device["uuid"], device["used_bytes"] / MIB) for device in beat["devices"]],
            seconds=5,
        )
        assert max(size for _, size in used) >= HELD / MIB

        # A sandbox may give its processes other ids than their own, but the same to both readers.
        processes = agreement(
            heartbeats,
            "--query-compute-apps=pid,used_memory",
            lambda rows: [(int(pid), int(size) if size.isdecimal() else 0) for pid, size in rows],
            lambda beat: [
                (process["pid"], process.get("bytes", 0) / MIB)
                for device in beat["devices"]
                for process in device["processes"]
            ],
            seconds=5,
        )
        assert all(size >= HELD / MIB for pid, size in processes if pid == holder.pid)
