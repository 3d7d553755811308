/* Two contexts, of which one is destroyed. The other's table is the only holder of a block. A module is dropped. */
#include "gpu.h"
#include <cuda.h>

CUcontext first, second;
CUdeviceptr table;

STEP void work(void) {
    CUdeviceptr it;
    CUmodule module;
    CHECK(cuInit(0) || cuCtxCreate(&first, NULL, 0, 0)); /* held */
    CHECK(cuMemAlloc(&table, 1000));                     /* held */
    CHECK(cuMemAlloc(&it, 1000));                        /* held */
    CHECK(cuMemcpyHtoD(table, &it, sizeof it));
    CHECK(cuModuleLoadData(&module, ".version 7.0\n.target sm_75\n.address_size 64\n.entry nothing() { ret; }")); /* lost */
    FIX(cuModuleUnload(module));
    CHECK(cuCtxCreate(&second, NULL, 0, 0));
    CHECK(cuMemAlloc(&it, 1000)); /* lost */
    FIX(cuMemFree(it));
}

int main(void) {
    work();
    CHECK(cuCtxDestroy(second));
}
