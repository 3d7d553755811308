/* The structure that holds a block is itself lost, alone and in a cycle. */
#include "gpu.h"

struct holder {
    struct holder *other;
    char name[64];
    block it;
};

STEP void lose(void) {
    struct holder *alone = calloc(1, sizeof *alone), *one = calloc(1, sizeof *one), *two = calloc(1, sizeof *two);
    one->other = two;
    two->other = one;
    ALLOCATE(alone->it); /* lost */
    ALLOCATE(two->it);   /* lost */
    KEEP(alone);
    KEEP(one);
    FIX(FREE(alone->it), FREE(two->it));
}

int main(void) {
    start();
    lose();
}
