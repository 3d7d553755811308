/* Mistakes for a sanitizer to find. Our export of makecontext is the first to read its argument. */
#include "abuse.h"

#include <malloc.h>
#include <ucontext.h>

char stack[1 << 16];

static void *prepare(void *memory) {
    ucontext_t *context = memory;
    context->uc_stack.ss_sp = stack, context->uc_stack.ss_size = sizeof stack;
    makecontext(context, abort, 0);
    return NULL;
}

SCENE(address) {
    void *memory = malloc(sizeof(ucontext_t));
    free(memory);
    prepare(memory);
}

SCENE(undefined) { prepare(malloc(sizeof(ucontext_t) + 1) + 1); }

int wiped;

static void *wipe(void *memory) {
    memset(memory, 0, malloc_usable_size(memory));
    __atomic_store_n(&wiped, 1, __ATOMIC_RELAXED);
    sleep_forever();
}

SCENE(thread) {
    void *memory = malloc(sizeof(ucontext_t));
    begin(wipe, memory);
    while (!__atomic_load_n(&wiped, __ATOMIC_RELAXED)) sched_yield();
    prepare(memory);
}

SCENE(released_handle) {
    start();
    keep();
    FREE(kept[0]);
    printf("%d\n", *(void **)kept[0] != NULL);
}
