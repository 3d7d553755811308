/* A child that is forked before the GPU is used has a ledger of its own. */
#include "gpu.h"
#include <sys/wait.h>

block global;

int main(void) {
    if (fork() != 0) return wait(NULL) < 0;
    start();
    ALLOCATE(global); /* lost */
    FIX(FREE(global));
    ALLOCATE(global); /* held */
}
