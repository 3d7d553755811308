/* The structure that held a block is freed. A dangling pointer to it is no way back. */
#include "gpu.h"

struct holder {
    char name[64];
    block it;
} *small;
struct {
    char name[4000];
    block it;
} *large;

int main(void) {
    start();
    small = malloc(sizeof *small);
    large = malloc(sizeof *large);
    ALLOCATE(small->it); /* lost */
    ALLOCATE(large->it); /* lost */
    FIX(FREE(small->it), FREE(large->it));
    KEEP(small);
    free(small);
    free(large);
}
