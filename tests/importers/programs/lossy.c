/* Loses 100 bytes and a list of three, points into the middle of 200, keeps 300, and frees one block twice. */
#include <stdlib.h>

struct node {
    struct node *next;
    char payload[40];
};

char *kept, *middle;

static void lose_block(void) {
    char *volatile block = malloc(100);
    block = NULL;
}

static void lose_list(void) {
    struct node *volatile head = NULL;
    for (int i = 0; i < 3; i++) {
        struct node *node = calloc(1, sizeof *node);
        node->next = head;
        head = node;
    }
    head = NULL;
}

static void free_twice(void) {
    char *volatile block = malloc(8);
    free(block);
    free(block);
}

int main(void) {
    lose_block();
    lose_list();
    middle = (char *)malloc(200) + 24;
    kept = malloc(300);
    free_twice();
    return 0;
}
