/* Arrays that are indexed from 1 are kept by a pointer just before them. */
#include "gpu.h"

struct entry {
    block memory;
    char name[16];
} *entries;
float *column;
double (*points)[3];

STEP void work(void) {
    void *it;
    ALLOCATE_POINTER(it); /* interior */
    column = (float *)it - 1;
    ALLOCATE_POINTER(it); /* interior */
    points = (double (*)[3])it - 1;
    FIX(FREE_POINTER(column + 1), FREE_POINTER(points + 1));
    entries = (struct entry *)calloc(4000, sizeof *entries) - 1;
    ALLOCATE(entries[1].memory); /* undecided */
    FIX(FREE(entries[1].memory));
}

int main(void) {
    start();
    work();
}
