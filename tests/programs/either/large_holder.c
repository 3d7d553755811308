/* Holders so large that malloc maps them by themselves. */
#include "gpu.h"

enum { SLOTS = 8 << 20 };
block *kept;

STEP void lose(void) {
    block *table = calloc(SLOTS, sizeof *table);
    ALLOCATE(table[SLOTS / 2]); /* lost */
    KEEP(table);
    FIX(FREE(table[SLOTS / 2]));
}

int main(void) {
    start();
    kept = calloc(SLOTS, sizeof *kept);
    ALLOCATE(kept[SLOTS - 1]); /* held */
    lose();
}
