/* A lock for sections of a few dozen nanoseconds. Nobody is woken: a waiter spins and then naps, which makes
 * giving it up one plain store, and lets its holder go on with the ledger in its own cache. */
#pragma once

#include "base.h"

enum { LOCK_LONGEST_SPIN = 64 };
#define LOCK_FIRST_NAP (MILLISECOND / 100)

struct lock {
    bool taken;
};

static inline bool lock_try(struct lock *lock) {
    return !__atomic_exchange_n(&lock->taken, true, __ATOMIC_ACQUIRE);
}

static __attribute__((noinline, cold, unused)) void lock_await(struct lock *lock) {
    uint64_t nap = LOCK_FIRST_NAP;
    for (;; nap += nap < MILLISECOND / 4 ? nap : 0) {
        for (int spin = 4; spin <= LOCK_LONGEST_SPIN; spin *= 2) {
            for (int i = 0; i < spin; i++) __builtin_ia32_pause();
            if (!LOAD(lock->taken) && lock_try(lock)) return;
        }
        pause_for(nap);
    }
}

static inline void lock_take(struct lock *lock) {
    if (!lock_try(lock)) lock_await(lock);
}

static inline void lock_give(struct lock *lock) { STORE(lock->taken, false); }
