/* Notices a coroutine's or a signal handler's stack that lies within a thread's own, as a local array does.
 * Frames below the stack pointer may then be live, so the scan must not skip them, nor a hook wipe them. */
#include "hook/lookup.h"

#include <signal.h>
#include <ucontext.h>

/* Without the ledger's lock or malloc: sanitizer runtimes get here early, and so may a signal handler. */
static void notice(const void *stack) {
    extern void *__libc_stack_end;
    word here = (word)__builtin_frame_address(0), self = (word)__builtin_thread_pointer();
    /* A thread's stack ends at its control block. The main thread's block lies below its stack instead. */
    word top = self > here ? self : (word)__libc_stack_end;
    if (within((struct range){here, top}, (word)stack)) facts_set(FACT_NESTED_STACKS);
}

/* Called by our makecontext, which jumps to the result. */
word stacks_making_context(const ucontext_t *context);
word stacks_making_context(const ucontext_t *context) {
    static word next;
    notice(context->uc_stack.ss_sp);
    if (!LOAD(next)) STORE(next, lookup_next("makecontext"));
    return LOAD(next);
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *old) {
    static word next;
    if (!LOAD(next)) STORE(next, lookup_next("sigaltstack"));
    int result = ((int (*)(const stack_t *, stack_t *))LOAD(next))(stack, old);
    if (result == 0 && stack && !(stack->ss_flags & SS_DISABLE)) notice(stack->ss_sp);
    return result;
}
