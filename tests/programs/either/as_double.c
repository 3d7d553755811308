/* Addresses are kept as doubles, as in Lua, JavaScript and R, and shifted, as in OCaml and Ruby. */
#include "gpu.h"

double numbers[3];
uintptr_t fixnum;

STEP void work(void) {
    block it, *holder = calloc(1, sizeof it);
    ALLOCATE(it); /* held */
    numbers[0] = (double)(uintptr_t)it;
    ALLOCATE(*holder); /* held */
    numbers[1] = (double)(uintptr_t)holder;
    ALLOCATE(it); /* held */
    fixnum = (uintptr_t)it << 1 | 1;
    ALLOCATE(it); /* lost */
    numbers[2] = (double)(uintptr_t)it + 0.5;
    FIX(FREE(it));
}

int main(void) {
    start();
    work();
}
