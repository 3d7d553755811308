/* Stream-ordered memory from the default pool and from one's own, on the per-thread stream. */
#include "gpu.h"

cudaMemPool_t pool;
void *kept;

cudaError_t cudaMallocAsync_ptsz(void **, size_t, cudaStream_t);
cudaError_t cudaFreeAsync_ptsz(void *, cudaStream_t);

STEP void work(void) {
    void *a, *b, *c;
    struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned, .location = {cudaMemLocationTypeDevice, 0}};
    CHECK(cudaMemPoolCreate(&pool, &properties));      /* held */
    CHECK(cudaMallocAsync(&kept, 1000, 0));            /* held */
    CHECK(cudaMallocAsync(&a, 1000, 0));               /* lost */
    CHECK(cudaMallocAsync_ptsz(&b, 1000, 0));          /* lost */
    CHECK(cudaMallocFromPoolAsync(&c, 1000, pool, 0)); /* lost */
    FIX(cudaFreeAsync(a, 0), cudaFreeAsync_ptsz(b, 0), FREE(c));
}

int main(void) { work(); }
