/* A handler frees a block after the scan, from a pointer that no scan could see. */
#include "gpu.h"

uintptr_t scrambled;

static void clean_up(void) { FREE((block)~scrambled); }

STEP void allocate(void) {
    block it;
    ALLOCATE(it);
    scrambled = ~(uintptr_t)it;
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) {
    start();
    allocate();
    atexit(clean_up);
}
