/* The only pointers are in an array, and in a level of a mipmapped one. */
#include "gpu.h"

cudaArray_t cube;
cudaMipmappedArray_t levels;

static void store(cudaArray_t array, struct cudaPos place, block *it) {
    struct cudaMemcpy3DParms copy = {.srcPtr = {it, 8, 1, 1}, .dstArray = array, .dstPos = place};
    copy.extent = (struct cudaExtent){1, 1, 1}, copy.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3D(&copy));
    explicit_bzero(it, sizeof *it);
}

STEP void work(void) {
    struct cudaChannelFormatDesc format = {32, 32, 0, 0, cudaChannelFormatKindUnsigned};
    cudaArray_t level;
    block it;
    CHECK(cudaMalloc3DArray(&cube, &format, (struct cudaExtent){300, 200, 50}, 0));          /* held */
    CHECK(cudaMallocMipmappedArray(&levels, &format, (struct cudaExtent){64, 64, 0}, 3, 0)); /* held */
    CHECK(cudaGetMipmappedArrayLevel(&level, levels, 2));
    ALLOCATE(it); /* held */
    store(cube, (struct cudaPos){299, 199, 49}, &it);
    ALLOCATE(it); /* held */
    store(level, (struct cudaPos){15, 15, 0}, &it);
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) { work(); }
