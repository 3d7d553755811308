/* Holders in another thread's arena, after it has grown past its first heap. */
#include "gpu.h"

block *kept[2];

static void *work(void *unused) {
    block *first = calloc(50, sizeof(block));
    kept[0] = calloc(50, sizeof(block));
    for (int i = 0; i < 1400; i++) KEEP(malloc(60000));
    block *second = calloc(5000, sizeof(block));
    kept[1] = calloc(5000, sizeof(block));
    ALLOCATE(kept[0][9]); /* held */
    ALLOCATE(kept[1][9]); /* held */
    ALLOCATE(first[9]);   /* lost */
    ALLOCATE(second[9]);  /* lost */
    FIX(FREE(first[9]), FREE(second[9]));
    KEEP(first);
    KEEP(second);
    return unused;
}

int main(void) {
    start();
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}
