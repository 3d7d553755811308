"""UCX's own wheel on NVIDIA's driver, and the allocators that PyTorch can be given."""

import sys

import pytest

from support import suite, ucx
from support.programs import LOST, Audited, build
from support.scripts import environment, written
from support.tools import need_package

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("variant", "mode"), [("-O2", "default"), ("-O0", "reloc")])
def test_known_answers_under_ucx(tmp_path, variant, mode):
    programs = suite.build_all("cuda", tmp_path, *variant.split(), ucx.build_starter(tmp_path))
    # UCX has started CUDA before main, and a child that is forked after that cannot use it.
    programs = {s: program for s, program in programs.items() if s.stem not in ("forked_before", "ipc")}
    ucx.check_known_answers(programs, variant, **ucx.MODES[mode])


def test_pytorch_without_its_cache(tmp_path):
    need_package("torch")
    script = written(tmp_path, "import torch\nkept = torch.zeros(1 << 20, device='cuda')\n")
    audited = Audited(
        sys.executable, script, env=environment("torch") | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    )
    assert (audited.status, audited.gaps, audited.findings(*LOST, space="device")) == (0, [], [])
    assert f"4,194,304 bytes (4.0 MiB)  {script}:2" in audited.done.stderr


SLEEPING_ALLOCATOR = """
#include <cuda.h>
#include "gpu.h"
static struct segment { CUdeviceptr start; size_t size; } segments[100];
static int count;
static void map(struct segment it) {
    CUmemGenericAllocationHandle memory;
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK(cuMemCreate(&memory, it.size, &where, 0) || cuMemMap(it.start, it.size, 0, memory, 0));
    CHECK(cuMemRelease(memory) || cuMemSetAccess(it.start, it.size, &access, 1));
}
void *take(size_t size, int device, void *stream) {
    struct segment *it = &segments[count++];
    CHECK(cuMemAddressReserve(&it->start, it->size = size, 0, 0, 0));
    return map(*it), (void *)it->start;
}
void give(void *start, size_t size, int device, void *stream) {
    CHECK(cuMemUnmap((CUdeviceptr)start, size) || cuMemAddressFree((CUdeviceptr)start, size));
}
void sleep_and_wake(void) {
    for (int i = 0; i < count; i++) CHECK(cuMemUnmap(segments[i].start, segments[i].size));
    for (int i = 0; i < count; i++) map(segments[i]), usleep(30000);
}"""


def test_a_pool_that_sleeps_as_vllms_does(tmp_path):
    need_package("torch")
    library = build(SLEEPING_ALLOCATOR, tmp_path / "libsleeping.so", "-shared", "-fPIC", api="cuda")
    script = f"""
    import ctypes, leakledger, torch
    torch.zeros(1, device="cuda")
    allocator = torch.cuda.memory.CUDAPluggableAllocator("{library}", "take", "give")
    pool = torch.cuda.MemPool(allocator.allocator())
    with torch.cuda.use_mem_pool(pool):
        weights = [torch.empty(16 << 20, dtype=torch.uint8, device="cuda") for _ in range(20)]
    before = leakledger.checkpoint()
    ctypes.CDLL("{library}").sleep_and_wake()
    after = leakledger.checkpoint()
    assert after.live_bytes() == before.live_bytes() >= 320 << 20
    assert after.cached_bytes() == before.cached_bytes()
    del weights, pool
    """
    audited = Audited(sys.executable, written(tmp_path, script), env=environment("torch"))
    assert (audited.status, audited.gaps) == (0, []), audited.done.stderr
    assert audited.findings("possible", *LOST, space="device") == []
