/* Linked straight to the driver. Physical memory is unmapped and never released; other is released while mapped. */
#include "gpu.h"
#include <cuda.h>

enum { SIZE = 2 << 20 };
CUdeviceptr range;

STEP void work(void) {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle first, second, again;
    CUdeviceptr other, inner;
    CHECK(cuMemAddressReserve(&range, 4 * SIZE, 0, 0, 0)); /* held */
    CHECK(cuMemCreate(&first, SIZE, &properties, 0));      /* held */
    CHECK(cuMemCreate(&second, SIZE, &properties, 0));     /* lost */
    CHECK(cuMemMap(range + SIZE, SIZE, 0, first, 0) || cuMemMap(range + 2 * SIZE, SIZE, 0, second, 0));
    CHECK(cuMemSetAccess(range + SIZE, 2 * SIZE, &access, 1) || cuMemRelease(first));
    CHECK(cuMemAlloc(&inner, 1000)); /* held */
    CHECK(cuMemcpyHtoD(range + SIZE + 64, &inner, sizeof inner));
    CHECK(cuMemRetainAllocationHandle(&again, (void *)(range + 2 * SIZE)));
    CHECK(cuMemUnmap(range + 2 * SIZE, SIZE) || cuMemRelease(second));
    CHECK(cuMemAddressReserve(&other, SIZE, 1 << 30, 0, 0)); /* lost */
    FIX(cuMemRelease(again), cuMemAddressFree(other, SIZE));
}

int main(void) {
    start();
    work();
}
