/* At exit a slow kernel is still about to store a block in a table, and a host function waits with another. */
#include "gpu.h"

void **table;

__global__ void store_late(void **slot, void *it) {
    for (long long start = clock64(); clock64() - start < 1500000000;) {}
    *slot = it;
}

static void later(void *) {}

STEP void work(void) {
    cudaStream_t stream;
    void *it;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    ALLOCATE(table); /* held */
    ALLOCATE(it);    /* lost */
    FIX(FREE(it));
    ALLOCATE(it); /* held */
    store_late<<<1, 1, 0, stream>>>(table, it);
    CHECK(cudaLaunchHostFunc(stream, later, it) || cudaStreamDestroy(stream));
}

int main() { work(); }
