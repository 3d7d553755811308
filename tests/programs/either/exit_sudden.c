/* _exit runs no handler. */
#include "gpu.h"

block global;

STEP void lose(void) {
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
}

int main(void) {
    start();
    ALLOCATE(global); /* held */
    lose();
    _exit(0);
}
