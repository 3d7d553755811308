/* Makes heap chunks that are all reachable, with a block behind the last, and times one visit to each.
 * Usage: many_chunks wide|list|shuffled CHUNKS */
#include "opencl.h"

struct chunk {
    struct chunk *next;
    cl_mem block;
};

struct chunk **all, *head;

int main(int argument_count, char **arguments) {
    double started = now();
    CHECK(argument_count != 3);
    size_t count = atol(arguments[2]), blocks = 0;
    int wide = !strcmp(arguments[1], "wide");
    start_opencl();
    all = malloc(count * sizeof *all);
    for (size_t i = 0; i < count; i++) all[i] = calloc(1, sizeof **all);
    for (size_t i = count; !strcmp(arguments[1], "shuffled") && i > 1; i--) {
        struct chunk **other = &all[random_word() % i], *moved = *other;
        *other = all[i - 1];
        all[i - 1] = moved;
    }
    all[count - 1]->block = new_buffer(4);
    if (!wide) {
        for (size_t i = 1; i < count; i++) all[i - 1]->next = all[i];
        head = all[0];
        explicit_bzero(all, count * sizeof *all);
        free(all);
    }
    double visiting = now();
    for (size_t i = 0; wide && i < count; i++) blocks += all[i]->block != NULL;
    for (struct chunk *each = head; each; each = each->next) blocks += each->block != NULL;
    printf("read %f\n", now() - visiting);
    CHECK(blocks != 1);
    time_the_scan(started);
}
