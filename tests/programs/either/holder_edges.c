/* Holders known only by their middle, their last word, their end, or the place before their start. */
#include "gpu.h"

block *middle, *last, *end, *one_based, *dropped;

STEP block *three(void) { return calloc(3, sizeof(block)); }

int main(void) {
    start();
    middle = three() + 1;
    last = three() + 2;
    end = three() + 3;
    one_based = three() - 1;
    dropped = calloc(40, sizeof(block));
    ALLOCATE(middle[-1]);   /* held */
    ALLOCATE(last[-2]);     /* held */
    ALLOCATE(end[-3]);      /* held */
    ALLOCATE(one_based[1]); /* held */
    ALLOCATE(dropped[20]);  /* lost */
    FIX(FREE(dropped[20]));
    KEEP(dropped);
    dropped = NULL;
}
