/* Write-combined memory is known only by its device address, and a module only by a listed function. */
#include "gpu.h"
#include <cuda.h>

static const char source[] = ".version 7.0\n.target sm_75\n.address_size 64\n.entry nothing() { ret; }";
CUdeviceptr alias;
CUfunction function;

STEP void work(void) {
    void *host;
    CUmodule module;
    CUlinkState link;
    CHECK(cuMemHostAlloc(&host, 4096, CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED)); /* undecided */
    CHECK(cuMemHostGetDevicePointer(&alias, host, 0));
    CHECK(cuModuleLoadData(&module, source)); /* undecided */
    CHECK(cuModuleEnumerateFunctions(&function, 1, module));
    CHECK(cuLinkCreate(0, NULL, NULL, &link)); /* lost */
    FIX(cuMemFreeHost(host), cuModuleUnload(module), cuLinkDestroy(link));
}

int main(void) {
    start();
    work();
}
