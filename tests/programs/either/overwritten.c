/* A global is given a new block without the old one being freed. */
#include "gpu.h"

block global;

int main(void) {
    start();
    ALLOCATE(global); /* lost */
    FIX(FREE(global));
    ALLOCATE(global); /* held */
}
