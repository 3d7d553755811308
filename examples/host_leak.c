/* For valgrind: it drops a list of three nodes, and so loses the first directly and two indirectly. */
#include <stdlib.h>

struct node {
    struct node *next;
    float samples[1000];
};

static struct node *prepend(struct node *list) {
    struct node *node = calloc(1, sizeof *node);
    if (!node) exit(1);
    node->next = list;
    return node;
}

static void read_samples(void) {
    struct node *list = NULL;
    for (int count = 0; count < 3; count++) list = prepend(list);
}

int main(void) {
    read_samples();
    return 0;
}
