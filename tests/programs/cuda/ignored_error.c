/* The wrong free fails, and nobody looks at its status. */
#include "gpu.h"

STEP void work(void) {
    char *it;
    ALLOCATE(it); /* lost */
    CHECK(!cudaFreeHost(it));
    CHECK(!cudaFree(it + 16));
    FIX(FREE(it));
}

int main(void) { work(); }
