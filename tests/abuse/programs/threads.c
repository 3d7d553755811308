#include "abuse.h"

#include <link.h>
#include <semaphore.h>

enum { THREADS = 64 };

pthread_barrier_t together;
block passed[THREADS];
int stop;

STEP void deep(int levels) {
    if (levels) deep(levels - 1);
    else churn(1);
    KEEP(0);
}

/* Each frees what another made, from stacks of many depths. */
static void *trade(void *number) {
    pthread_barrier_wait(&together);
    for (int i = 0; i < 50; i++) {
        volatile block it;
        ALLOCATE(it);
        CHECK(clRetainMemObject(it) || clReleaseMemObject(it));
        if ((it = __atomic_exchange_n(&passed[i % THREADS], it, __ATOMIC_ACQ_REL))) FREE(it);
        it = NULL;
        deep(((intptr_t)number + i) % 20);
    }
    pthread_barrier_wait(&together);
    if (passed[(intptr_t)number]) FREE(passed[(intptr_t)number]);
    passed[(intptr_t)number] = NULL;
    for (int i = 0; i < 70; i++) keep();
    lose();
    return NULL;
}

SCENE(many) {
    start();
    pthread_t threads[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (intptr_t i = 0; i < THREADS; i++) threads[i] = begin(trade, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *churn_until_stopped(void *unused) {
    pthread_barrier_wait(&together);
    while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) churn(1), sched_yield();
    return NULL;
}

/* Exit finds them anywhere: in the driver, in malloc, or halfway through a record. */
SCENE(exit_among_many) {
    start();
    plant();
    pthread_barrier_init(&together, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) begin(churn_until_stopped, NULL);
    pthread_barrier_wait(&together);
    churn(1000);
    _exit(3);
}

/* The test has blocks copied out meanwhile. */
SCENE(churn_while_copied) {
    start();
    plant();
    WRITE(kept[0], "contents", 8);
    pthread_barrier_init(&together, NULL, 3);
    pthread_t one = begin(churn_until_stopped, NULL), other = begin(churn_until_stopped, NULL);
    pthread_barrier_wait(&together);
    meet_test();
    __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
    pthread_join(one, NULL), pthread_join(other, NULL);
}

static void *with_cancellation_pending(void *reached) {
    pthread_cancel(pthread_self());
    plant();
    churn(10);
    for (int i = 0; i < 5000; i++) keep();
    *(int *)reached = 1;
    pthread_testcancel();
    return NULL;
}

/* None of these calls is a cancellation point by itself. */
SCENE(cancellation_pending) {
    start();
    int reached = 0;
    void *result;
    pthread_join(begin(with_cancellation_pending, &reached), &result);
    printf("reached %d, cancelled %d\n", reached, result == PTHREAD_CANCELED);
}
