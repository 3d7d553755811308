/* exit is called on a coroutine whose stack is an array of main's, above a frame that still holds a block. */
#include "gpu.h"
#include <ucontext.h>

ucontext_t caller, coroutine;

static void leave(void) { exit(0); }

STEP void work(void) {
    block own;
    ALLOCATE(own); /* held */
    swapcontext(&caller, &coroutine);
    KEEP(&own);
}

block global;

int main(void) {
    char stack[1 << 18];
    start();
    ALLOCATE(global); /* lost */
    FIX(FREE(global));
    global = NULL;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, leave, 0);
    work();
}
