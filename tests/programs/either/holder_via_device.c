/* The only pointer to a holder on the host is on the device. */
#include "gpu.h"

block table;

STEP void build(void) {
    block *holder = calloc(8, sizeof *holder), stray;
    ALLOCATE(table);     /* held */
    ALLOCATE(holder[4]); /* held */
    ALLOCATE(stray);     /* lost */
    WRITE(table, &holder, sizeof holder);
    FIX(FREE(stray));
}

int main(void) {
    start();
    build();
}
