/* A thread that is still running holds one block on its stack, and has dropped another. */
#include "gpu.h"

pthread_barrier_t ready;

STEP void lose(void) {
    volatile char depth[8192];
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
    KEEP(depth);
}

static void *work(void *unused) {
    block own;
    ALLOCATE(own); /* held */
    lose();
    pthread_barrier_wait(&ready);
    for (;; pause()) KEEP(&own);
    return unused;
}

int main(void) {
    start();
    pthread_t thread;
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, work, NULL);
    pthread_barrier_wait(&ready);
}
