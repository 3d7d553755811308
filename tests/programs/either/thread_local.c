/* Blocks in the TLS of the main thread, of a running one and of one that has ended. */
#include "gpu.h"

_Thread_local block own;
pthread_key_t key;
pthread_barrier_t ready;

static void *stay(void *unused) {
    ALLOCATE(own); /* held */
    block *specific = malloc(sizeof *specific);
    ALLOCATE(*specific); /* held */
    pthread_setspecific(key, specific);
    specific = NULL;
    pthread_barrier_wait(&ready);
    sleep_forever();
    return unused;
}

static void *leave(void *unused) {
    ALLOCATE(own); /* lost */
    FIX(FREE(own));
    return unused;
}

int main(void) {
    start();
    ALLOCATE(own); /* held */
    pthread_t thread;
    pthread_key_create(&key, NULL);
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, stay, NULL);
    pthread_barrier_wait(&ready);
    pthread_create(&thread, NULL, leave, NULL);
    pthread_join(thread, NULL);
}
