/* The main thread ends first, and another calls exit. */
#include "gpu.h"

block global;

STEP void lose(void) {
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
}

static void *work(void *unused) {
    usleep(100000);
    lose();
    exit(unused != NULL);
}

int main(void) {
    start();
    ALLOCATE(global); /* held */
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_exit(NULL);
}
