/* errx calls exit inside libc, where nothing can be interposed. */
#include "gpu.h"
#include <err.h>

block global;

STEP void lose(void) {
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
}

int main(void) {
    start();
    ALLOCATE(global); /* held */
    lose();
    CHECK(!freopen("/dev/null", "w", stderr));
    errx(0, "done");
}
