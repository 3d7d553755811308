/* Blocks held at odd addresses, and one whose holder is known only from one. */
#include "gpu.h"

struct __attribute__((packed)) {
    char a;
    block one;
    short b;
    block two;
    char c[4];
    block *holder;
} packed;

STEP void fill(void) {
    block it;
    ALLOCATE(it); /* lost */
    packed.one = it;
    FIX(FREE(it));
    ALLOCATE(it); /* held */
    packed.one = it;
    ALLOCATE(it); /* held */
    packed.two = it;
    packed.holder = malloc(sizeof it);
    ALLOCATE(*packed.holder); /* held */
}

int main(void) {
    start();
    fill();
}
