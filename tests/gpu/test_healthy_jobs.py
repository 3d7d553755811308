"""Ordinary jobs pass the gate, however they end, and whatever cuDNN loses for itself."""

import importlib.util
import signal
import sys
from pathlib import Path

import pytest

from support.programs import LOST, Audited, build
from support.tools import missing, need_package

pytestmark = pytest.mark.gpu

GATE = ["--fail-on", "possible"]

RESNET = """
import torch, torchvision
model = torchvision.models.resnet50().cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
def step():
    images, labels = torch.randn(32, 3, 224, 224).cuda(), torch.randint(1000, (32,)).cuda()
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
for _ in range(60):
    step()
"""
TERMINATED = """
import os, signal, threading
threading.Timer(1, os.kill, [os.getpid(), signal.SIGTERM]).start()
while True:
    step()
"""


@pytest.mark.parametrize(
    ("ending", "status"), [("", 0), (TERMINATED, -signal.SIGTERM)], ids=["exit", "SIGTERM"]
)
def test_a_resnet(ending, status):
    need_package("torchvision")
    audited = Audited(sys.executable, "-c", RESNET + ending, options=GATE)
    print(audited.done.stderr)
    assert (audited.status, audited.gaps) == (status, [])
    assert {f["responsible"] for f in audited.findings(*LOST, "possible")} <= {"runtime", "driver"}


@pytest.mark.parametrize(("fates", "status"), [("k", 0), ("d", 0), ("d" * 40, 0), ("kdll", 23)])
def test_cudnn_handles_that_are_kept_destroyed_or_lost(tmp_path, fates, status):
    wheel = importlib.util.find_spec("nvidia.cudnn") or missing("cuDNN's wheel")
    library = Path(wheel.submodule_search_locations[0], "lib", "libcudnn.so.9")
    text = """
    #include "gpu.h"
    int cudnnCreate(void **), cudnnDestroy(void *);
    void *kept;
    STEP void use(char fate) {
        void *handle;
        CHECK(cudnnCreate(&handle));
        if (fate == 'k') kept = handle;
        if (fate == 'd') cudnnDestroy(handle);
    }
    int main(int count, char **words) { for (char *fate = words[1]; *fate; fate++) use(*fate); }"""
    program = build(text, tmp_path / "program", library, f"-Wl,-rpath,{library.parent}", api="cuda")
    audited = Audited(program, fates, options=GATE)
    assert (audited.status, audited.gaps) == (status, []), audited.done.stderr
    assert ("Call cudnnDestroy" in audited.done.stderr) == bool(status)


def test_a_job_that_is_terminated_while_it_launches(tmp_path):
    (tmp_path / "program.cu").write_text("""
    #include "gpu.h"
    #include <signal.h>
    __global__ void add(int *p) { *p += 1; }
    int *total;
    STEP void lose(void) { block it; ALLOCATE(it); }
    int main() {
        ALLOCATE(total);
        for (int i = 0; i < 20; i++) lose();
        for (alarm(1);;) add<<<1, 1>>>(total);
    }""")
    audited = Audited(build(tmp_path / "program.cu", tmp_path / "program", api="cuda"))
    assert (audited.status, audited.gaps) == (-signal.SIGALRM, [])
    assert 19 <= audited.blocks(*LOST) <= 20
