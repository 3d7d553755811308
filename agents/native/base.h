/* What every file of the preloaded library shares. */
#pragma once

#if !defined(__x86_64__) || !defined(__linux__)
#error "LeakLedger's native library supports Linux on x86-64 only."
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
/* Any other TLS model may call malloc on first use. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)

enum { PAGE = 4096 };
#define MILLISECOND UINT64_C(1000000)

/* Every argument that we intercept is an integer or a pointer. */
typedef uintptr_t word;

struct range {
    word start, end;
};

static inline bool within(struct range range, word address) {
    return address - range.start < range.end - range.start;
}

static inline uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t mix(uint64_t value) {
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return value ^ (value >> 29);
}

/* Zeroed memory from outside the workload's heap, or NULL. */
static inline void *map_pages(size_t bytes) {
    void *pages =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

/* Unlike nanosleep, not a cancellation point. */
void pause_for(uint64_t nanoseconds);

/* The run's private folder, or NULL in a process that no run audits. */
const char *run_folder(void);
bool under_valgrind(void);
