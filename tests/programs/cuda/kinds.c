/* Pitched, managed and pinned memory, dropped. Managed and pinned memory also hold blocks. */
#include "gpu.h"

void **managed, **pinned;

STEP void work(void) {
    void *a, *b, *c, *d;
    size_t pitch;
    CHECK(cudaMallocPitch(&a, &pitch, 100, 10));                             /* lost */
    CHECK(cudaMallocManaged(&b, 1000, cudaMemAttachGlobal));                 /* lost */
    CHECK(cudaMallocHost(&c, 1000));                                         /* lost */
    CHECK(cudaHostAlloc(&d, 1000, cudaHostAllocWriteCombined));              /* lost */
    CHECK(cudaMallocManaged((void **)&managed, 1000, cudaMemAttachGlobal));  /* held */
    CHECK(cudaMallocHost((void **)&pinned, 1000));                           /* held */
    ALLOCATE(managed[3]);                                                    /* held */
    ALLOCATE(pinned[3]);                                                     /* held */
    FIX(FREE(a), FREE(b), cudaFreeHost(c), cudaFreeHost(d));
}

int main(void) { work(); }
