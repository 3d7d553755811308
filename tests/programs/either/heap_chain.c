/* Blocks at the far ends of two long lists, one of which is dropped. */
#include "gpu.h"

struct node {
    struct node *next;
    block it;
} *kept, *dropped;

STEP void lengthen(struct node **list) {
    for (int i = 0; i < 100000; i++) {
        struct node *node = calloc(1, sizeof *node);
        node->next = *list;
        *list = node;
    }
}

int main(void) {
    start();
    kept = calloc(1, sizeof *kept);
    dropped = calloc(1, sizeof *dropped);
    ALLOCATE(kept->it);    /* held */
    ALLOCATE(dropped->it); /* lost */
    FIX(FREE(dropped->it));
    lengthen(&kept);
    lengthen(&dropped);
    dropped = NULL;
}
