"""Bad frees and a faulting kernel on the real CUDA driver."""

import sys

import pytest

from support.faults import only_fault, stacks_of
from support.programs import LOST, Audited, build
from support.scripts import written
from support.tools import need_package

pytestmark = pytest.mark.gpu


def audited_cuda(tmp_path, body):
    source = (
        "#include <cuda_runtime.h>\n__global__ void scribble(int *p) { *p = 1; }\nint main() {\n"
        + body
        + "\n}"
    )
    return Audited(build(written(tmp_path, source, "program.cu"), tmp_path / "program", api="cuda"))


@pytest.mark.parametrize(
    ("kind", "wrong", "related"),
    [
        ("double-free", "cudaFree(it); // first\ncudaFree(it); // wrong", {"first freed": "first"}),
        ("invalid-free", "cudaFree(it + 256); // wrong\ncudaFree(it);", {}),
        ("mismatched-free", "cudaFreeHost(it); // wrong\ncudaFree(it);", {}),
    ],
    ids=["double", "interior", "mismatched"],
)
def test_a_bad_free(tmp_path, kind, wrong, related):
    audited = audited_cuda(tmp_path, f"char *it;\ncudaMalloc(&it, 1 << 20); // made\n{wrong}")
    fault = only_fault(audited)
    assert (fault["kind"], fault["responsible"], fault["call"][:8]) == (kind, "application", "cudaFree")
    assert stacks_of(fault) == {"at": "wrong", "allocated": "made", **related}
    assert audited.findings() == []


def test_one_device_fault_with_the_failed_frees_folded_under_it(tmp_path):
    body = """
    int *blocks[5], value;
    for (auto &it : blocks) cudaMalloc(&it, 1 << 20);
    scribble<<<1, 1>>>((int *)8);
    cudaMemcpy(&value, blocks[0], sizeof value, cudaMemcpyDeviceToHost); // first
    for (auto it : blocks) cudaFree(it);"""
    audited = audited_cuda(tmp_path, body)
    print(audited.done.stderr)
    fault = only_fault(audited)
    assert (fault["kind"], fault["call"], stacks_of(fault)) == ("device-fault", "cudaMemcpy", {"at": "first"})
    assert audited.findings(*LOST, "possible") == []
    assert any("5 times" in line for line in fault["consequences"])


def test_a_device_side_assertion_in_pytorch(tmp_path):
    need_package("torch")
    script = written(
        tmp_path, "import torch\nx = torch.ones(4).cuda()\nx[torch.tensor([9]).cuda()].sum().item()"
    )
    audited = Audited(sys.executable, script)
    (fault,) = [fault for fault in audited.report["faults"] if fault["kind"] == "device-fault"]
    assert (audited.status, "710" in fault["message"], audited.findings(*LOST)) == (1, True, []), (
        audited.done.stderr
    )


def test_a_fault_that_the_program_never_asks_about(tmp_path):
    body = 'int *it;\ncudaMalloc(&it, 4), cudaFree(it);\nscribble<<<1, 1>>>((int *)8);\nsystem("sleep 1");'
    assert only_fault(audited_cuda(tmp_path, body))["message"].startswith(
        "By exit the device had failed with error 700"
    )
