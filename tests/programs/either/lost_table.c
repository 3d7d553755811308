/* A lost table on the device is the only holder of a block. */
#include "gpu.h"

STEP void build(void) {
    block table, member;
    ALLOCATE(member); /* indirect */
    ALLOCATE(table);  /* lost */
    WRITE(table, &member, sizeof member);
    FIX(FREE(table), FREE(member));
}

int main(void) {
    start();
    build();
}
