/* What the programs that time a scan share. Each prints a name and a number on every line. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(status) ((status) ? (fprintf(stderr, "%s:%d failed\n", __FILE__, __LINE__), _exit(1)) : (void)0)

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline uint64_t random_word(void) {
    static uint64_t state;
    uint64_t word = state += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

static double returned;

static inline void print_pause(void) { printf("returned %f\npause %f\n", returned, now() - returned); }

__attribute__((destructor)) static void print_cpu(void) { printf("cpu %f\n", (double)clock() / CLOCKS_PER_SEC); }

/* Call as main returns. The scan comes next, and exit handlers after it. The auditor, which started with the
 * program, is given a second in all to load. */
static inline void time_the_scan(double started) {
    while (getenv("LEAKLEDGER_RUN") && now() < started + 1) usleep(10000);
    atexit(print_pause);
    returned = now();
}
