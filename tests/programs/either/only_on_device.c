/* A table on the device is the only holder of a table that is the only holder of a block. */
#include "gpu.h"

block top;

STEP void build(void) {
    block middle, bottom, stray;
    ALLOCATE(top);    /* held */
    ALLOCATE(middle); /* held */
    ALLOCATE(bottom); /* held */
    ALLOCATE(stray);  /* lost */
    WRITE(top, &middle, sizeof middle);
    WRITE(middle, &bottom, sizeof bottom);
    FIX(FREE(stray));
}

int main(void) {
    start();
    build();
}
