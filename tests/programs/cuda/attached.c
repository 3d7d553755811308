/* A context is attached and detached, which leaves it and its memory alone. */
#include "gpu.h"
#include <cuda.h>

CUcontext context;

STEP void work(void) {
    CUcontext again;
    CUdeviceptr freed, dropped;
    CHECK(cuInit(0) || cuCtxCreate(&context, NULL, 0, 0)); /* held */
    CHECK(cuMemAlloc(&freed, 1000));
    CHECK(cuCtxAttach(&again, 0) || cuCtxDetach(again));
    CHECK(cuMemAlloc(&dropped, 1000)); /* lost */
    CHECK(cuMemFree(freed));
    FIX(cuMemFree(dropped));
}

int main(void) { work(); }
