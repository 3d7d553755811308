/* A table outlives the green context that it was allocated in, and is the only holder of a block. */
#include "gpu.h"
#include <cuda.h>

CUdeviceptr table;

STEP void work(void) {
    CUcontext primary, context;
    CUdevResource all;
    CUdevResourceDesc resources;
    CUgreenCtx green;
    CUdeviceptr it;
    CHECK(cuInit(0) || cuDevicePrimaryCtxRetain(&primary, 0));
    CHECK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM) || cuDevResourceGenerateDesc(&resources, &all, 1));
    CHECK(cuGreenCtxCreate(&green, resources, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    CHECK(cuCtxFromGreenCtx(&context, green) || cuCtxSetCurrent(context));
    CHECK(cuMemAlloc(&table, 1000)); /* held */
    CHECK(cuMemAlloc(&it, 1000));    /* held */
    CHECK(cuMemcpyHtoD(table, &it, sizeof it) || cuCtxSynchronize());
    CHECK(cuMemAlloc(&it, 1000)); /* lost */
    FIX(cuMemFree(it));
    CHECK(cuCtxSetCurrent(primary) || cuGreenCtxDestroy(green));
    CHECK(cuMemcpyDtoH(&it, table, sizeof it));
}

int main(void) { work(); }
