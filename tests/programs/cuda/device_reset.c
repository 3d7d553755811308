/* cudaDeviceReset takes everything with it, and the addresses are used again. */
#include "gpu.h"

block before, after;

STEP void lose(void) {
    block local;
    ALLOCATE(local); /* lost 2 */
    FIX(FREE(local));
}

int main(void) {
    ALLOCATE(before); /* held */
    lose();
    CHECK(cudaDeviceReset());
    ALLOCATE(after); /* held */
    lose();
    CHECK(cudaDeviceReset());
}
