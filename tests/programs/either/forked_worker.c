/* A forked worker drops what it inherited, and outlives the block's holder. Blocks count where they were made. */
#include "gpu.h"
#include <sys/wait.h>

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
    if (fork() == 0) {
        global = NULL;
        _exit(0);
    }
    wait(NULL);
}
