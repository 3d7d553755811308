"""The driver's answers about which space a pool's memory is in."""

import pytest

from support.programs import Audited, build

pytestmark = pytest.mark.gpu

POOLS = """
#include "gpu.h"
#include <cuda.h>
#define FROM_POOL(size, kind, place)                                                                   \\
    CHECK(cuMemPoolCreate(&pool, &(CUmemPoolProps){CU_MEM_ALLOCATION_TYPE_##kind,                      \\
                                                   .location = {CU_MEM_LOCATION_TYPE_##place}}) ||     \\
          cuMemAllocFromPoolAsync(&it, size, pool, NULL))
int main(void) {
    CUdeviceptr it;
    CUmemoryPool pool;
    start();
    FROM_POOL(1001, PINNED, DEVICE);
    FROM_POOL(2001, PINNED, HOST_NUMA);
    FROM_POOL(3001, MANAGED, DEVICE);
    CHECK(cuCtxSynchronize());
}"""


def test_a_pools_memory_is_in_the_pools_space(tmp_path):
    source = tmp_path / "pools.c"
    source.write_text(POOLS)
    audited = Audited(build(source, tmp_path / "pools", api="cuda"))
    assert (audited.status, audited.gaps) == (0, []), audited.done.stderr
    spaces = {f["bytes"]: f["space"] for f in audited.findings() if f["bytes"]}
    assert spaces == {1001: "device", 2001: "pinned", 3001: "managed"}
