/* Only a pointer into the middle of one block is left, and only one past the end of another. */
#include "gpu.h"

char *middle, *end;

STEP void allocate(void) {
    char *it;
    ALLOCATE_POINTER(it); /* interior */
    middle = it + 64;
    ALLOCATE_POINTER(it); /* interior */
    end = it + 4000;
    ALLOCATE_POINTER(it); /* lost */
    FIX(FREE_POINTER(it), FREE_POINTER(middle - 64), FREE_POINTER(end - 4000));
}

int main(void) {
    start();
    allocate();
}
