/* Only device variables hold these blocks. The host sets one, and a kernel the other. */
#include "gpu.h"

__device__ void *set_by_host, *set_by_kernel;

__global__ void remember(void *it) { set_by_kernel = it; }

STEP void work(void) {
    void *it;
    ALLOCATE(it); /* held */
    CHECK(cudaMemcpyToSymbol(set_by_host, &it, sizeof it));
    ALLOCATE(it); /* held */
    remember<<<1, 1>>>(it);
    CHECK(cudaDeviceSynchronize());
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main() { work(); }
