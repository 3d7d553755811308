/* Arrays are dropped. One can still be had from its texture object. */
#include "gpu.h"

cudaTextureObject_t texture;

STEP void work(void) {
    struct cudaChannelFormatDesc format = {32, 0, 0, 0, cudaChannelFormatKindFloat};
    cudaArray_t flat, cube, sampled;
    cudaMipmappedArray_t levels;
    CHECK(cudaMallocArray(&flat, &format, 64, 64, 0));                                       /* lost */
    CHECK(cudaMalloc3DArray(&cube, &format, (struct cudaExtent){8, 8, 8}, 0));               /* lost */
    CHECK(cudaMallocMipmappedArray(&levels, &format, (struct cudaExtent){64, 64, 0}, 3, 0)); /* lost */
    CHECK(cudaMallocArray(&sampled, &format, 64, 64, 0));                                    /* undecided */
    struct cudaResourceDesc resource = {cudaResourceTypeArray, .res.array.array = sampled};
    CHECK(cudaCreateTextureObject(&texture, &resource, &(struct cudaTextureDesc){0}, NULL)); /* undecided */
    FIX(cudaFreeArray(flat), cudaFreeArray(cube), cudaFreeMipmappedArray(levels));
    FIX(cudaDestroyTextureObject(texture), cudaFreeArray(sampled));
}

int main(void) { work(); }
