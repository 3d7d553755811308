/* A thread's result is ignored by its join. Another's has not been collected yet. */
#include "gpu.h"

pthread_t ignored, pending;

static void *make_ignored(void *unused) {
    block it;
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
    return unused ? NULL : it;
}

static void *make_pending(void *unused) {
    block it;
    ALLOCATE(it); /* held */
    return unused ? NULL : it;
}

int main(void) {
    start();
    pthread_create(&pending, NULL, make_pending, NULL);
    pthread_create(&ignored, NULL, make_ignored, NULL);
    pthread_join(ignored, NULL);
    usleep(200000);
}
