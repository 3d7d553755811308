/* Makes blocks, and loses a share of them. Prints the process's memory once they are made.
 * Usage: many_blocks BLOCKS PERCENT_LOST */
#include "opencl.h"

cl_mem *held;

/* Anonymous and shared memory, which includes the ledger. Files are left out: they do not follow the blocks. */
static long resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long total = 0, kib;
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "RssAnon: %ld", &kib) == 1 || sscanf(line, "RssShmem: %ld", &kib) == 1) total += kib;
    fclose(status);
    return total << 10;
}

int main(int argument_count, char **arguments) {
    double started = now();
    CHECK(argument_count != 3);
    size_t count = atol(arguments[1]), percent = atol(arguments[2]);
    start_opencl();
    held = calloc(count, sizeof *held);
    for (size_t i = 0; i < count; i++) {
        cl_mem buffer = new_buffer(64);
        held[i] = i * percent % 100 < percent ? NULL : buffer;
    }
    printf("resident %ld\n", resident_bytes());
    time_the_scan(started);
}
