/* realloc cuts off the part of a table that held a block. */
#include "gpu.h"

block *table;

int main(void) {
    start();
    table = calloc(1000, sizeof *table);
    ALLOCATE(table[0]);   /* held */
    ALLOCATE(table[900]); /* lost */
    FIX(FREE(table[900]));
    table = realloc(table, 10 * sizeof *table);
}
