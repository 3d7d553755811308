/* A flag is kept in the low bit of the only copy of a block. */
#include "gpu.h"

uintptr_t flagged;

STEP void allocate(void) {
    block it;
    ALLOCATE(it); /* interior */
    flagged = (uintptr_t)it | 1;
    ALLOCATE(it); /* lost */
    FIX(FREE(it), FREE((block)(flagged - 1)));
}

int main(void) {
    start();
    allocate();
}
