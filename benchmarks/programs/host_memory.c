/* Fills host memory, times a plain read of it, and loses a few blocks, so that the scan must search it all.
 * Usage: host_memory CONTENTS MIB LIVE_BLOCKS */
#include "opencl.h"

#include <sys/uio.h>

enum { LOST = 16, NODES = 100000, READ_BYTES = 512 << 10 };

cl_mem *held;
void **nodes;
uint64_t *words;

static uint64_t zeros(void) { return 0; }
static uint64_t small_numbers(void) { return random_word() % 50000; }
static uint64_t pointers(void) { return (uint64_t)nodes[random_word() % NODES]; }

static const struct {
    const char *name;
    uint64_t (*next)(void);
} contents[] = {
    {"zeros", zeros}, {"random", random_word}, {"forked", random_word},
    {"integers", small_numbers}, {"pointers", pointers},
};

/* As another process would have to. */
static double read_all(size_t bytes) {
    static char buffer[READ_BYTES];
    double started = now();
    for (size_t at = 0; at < bytes; at += READ_BYTES) {
        struct iovec to = {buffer, READ_BYTES}, from = {(char *)words + at, READ_BYTES};
        CHECK(process_vm_readv(getpid(), &to, 1, &from, 1, 0) != READ_BYTES);
    }
    return now() - started;
}

/* Left to the kernel, this would count as the audit's CPU time. */
static void give_back(void) { free(words); }

/* The child lives until this process has ended. */
static void share_with_a_child(void) {
    int ends[2];
    CHECK(pipe(ends));
    if (fork()) return;
    close(ends[1]);
    _exit(read(ends[0], ends, 1) != 0);
}

int main(int count, char **arguments) {
    double started = now();
    CHECK(count != 4);
    size_t bytes = atol(arguments[2]) << 20, live = atol(arguments[3]), kind = 0;
    while (strcmp(contents[kind].name, arguments[1])) CHECK(++kind == sizeof contents / sizeof *contents);
    start_opencl();
    /* These are too small to hold a pointer, so no device memory is searched. */
    for (int i = 0; i < LOST; i++) new_buffer(4);
    held = calloc(live, sizeof *held);
    for (size_t i = 0; i < live; i++) held[i] = new_buffer(4);
    nodes = calloc(NODES, sizeof *nodes);
    for (size_t i = 0; i < NODES; i++) nodes[i] = calloc(1, 24);
    CHECK(!(words = malloc(bytes + 1)));
    for (size_t i = 0; i < bytes / 8; i++) words[i] = contents[kind].next();
    printf("read %f\n", read_all(bytes));
    if (!strcmp(arguments[1], "forked")) share_with_a_child();
    atexit(give_back);
    time_the_scan(started);
}
