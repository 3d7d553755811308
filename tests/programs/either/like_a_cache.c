/* A table of the size of malloc's thread cache points to a recycled chunk whose first word is left as it was. */
#include "gpu.h"

struct entry {
    double last_used;
    block it;
} **table;

STEP void fill(void) {
    void *brief[16];
    block local;
    table = calloc(80, sizeof *table);
    for (int i = 0; i < 16; i++) KEEP(brief[i] = malloc(16));
    free(brief[0]);
    table[16] = malloc(sizeof **table);
    ALLOCATE(table[16]->it); /* held */
    ALLOCATE(local);         /* lost */
    FIX(FREE(local));
}

int main(void) {
    start();
    fill();
}
