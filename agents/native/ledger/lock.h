/* A lock for sections of a few dozen nanoseconds. It spins for a while before it sleeps. */
#pragma once

#include "base.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOCK_FREE, LOCK_TAKEN, LOCK_AWAITED, LOCK_SPINS = 100 };

struct lock {
    uint32_t state;
};

static inline bool lock_try(struct lock *lock) {
    uint32_t expected = LOCK_FREE;
    return __atomic_compare_exchange_n(&lock->state, &expected, LOCK_TAKEN, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

static inline void lock_take(struct lock *lock) {
    if (lock_try(lock)) return;
    for (int i = 0; i < LOCK_SPINS; i++) {
        __builtin_ia32_pause();
        if (LOAD(lock->state) == LOCK_FREE && lock_try(lock)) return;
    }
    while (__atomic_exchange_n(&lock->state, LOCK_AWAITED, __ATOMIC_ACQUIRE) != LOCK_FREE)
        syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, LOCK_AWAITED, NULL, NULL, 0);
}

static inline void lock_give(struct lock *lock) {
    if (__atomic_exchange_n(&lock->state, LOCK_FREE, __ATOMIC_RELEASE) == LOCK_AWAITED)
        syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
