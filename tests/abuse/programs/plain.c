#include "abuse.h"

#include <sys/prctl.h>

SCENE(leak) { start(), plant(); }

SCENE(leak_and_wait) { start(), plant(), meet_test(); }

/* Enough memory for the test to catch the scan at it. */
SCENE(slow_to_scan) {
    static char *volatile ballast;
    start(), plant();
    memset(ballast = malloc(1 << 28), 1, 1 << 28);
    meet_test();
}

static void *hold_on_stack(void *ready) {
    void *volatile memory = malloc(100);
    pthread_barrier_wait(ready);
    sleep_forever();
}

SCENE(leak_beside_a_thread) {
    static pthread_barrier_t ready;
    pthread_barrier_init(&ready, NULL, 2);
    start(), plant();
    begin(hold_on_stack, &ready);
    pthread_barrier_wait(&ready);
}

SCENE(not_dumpable) { prctl(PR_SET_DUMPABLE, 0), start(), plant(); }

/* The argument is the command that fills the disk. */
SCENE(fill_then_allocate) {
    start(), plant();
    CHECK(system(arguments[0]));
    for (int i = 0; i < 5000; i++) keep();
}
