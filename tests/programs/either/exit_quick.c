/* quick_exit runs handlers of its own, and one frees a block. */
#include "gpu.h"

block global;

static void clean_up(void) { FREE(global); }

STEP void lose(void) {
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
}

int main(void) {
    start();
    ALLOCATE(global);
    at_quick_exit(clean_up);
    lose();
    quick_exit(0);
}
