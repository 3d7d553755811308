/* A lock-free stack keeps a counter in the top bits of its head. */
#include "gpu.h"

uintptr_t head;

STEP void push(void) {
    block *node = malloc(sizeof *node), local;
    ALLOCATE(*node); /* held */
    head = (uintptr_t)node | (uintptr_t)0xbeef << 48;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
}

int main(void) {
    start();
    push();
}
