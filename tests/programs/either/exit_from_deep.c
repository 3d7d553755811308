/* exit is called while a caller still has a block, which it would have freed. */
#include "gpu.h"

STEP void lose(void) {
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
}

void (*volatile leave)(int) = exit;

STEP void work(void) {
    block own;
    ALLOCATE(own); /* held */
    lose();
    leave(0);
    FREE(own);
}

int main(void) {
    start();
    work();
}
