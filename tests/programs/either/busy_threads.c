/* Structures are lost while one thread copies memory and three others hardly leave malloc. */
#include "gpu.h"

enum { SIZE = 8 << 20 };
char *to, *from;
volatile size_t size = SIZE;

static void *copy(void *unused) {
    for (;;) memcpy(to, from, size);
}

static void *churn(void *unused) {
    void *volatile kept[64] = {0};
    for (unsigned i = 0;; i++) free(kept[i % 64]), kept[i % 64] = malloc(2000 + i * 977 % 9000);
}

STEP void lose(void) {
    block *holder = calloc(1, 20000);
    ALLOCATE(holder[2000]); /* lost 5 */
    KEEP(holder);
    FIX(FREE(holder[2000]));
}

int main(void) {
    start();
    to = malloc(SIZE), from = memset(malloc(SIZE), 1, SIZE);
    pthread_t thread;
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, i ? churn : copy, NULL);
    for (int i = 0; i < 5; i++) lose();
    usleep(20000);
}
