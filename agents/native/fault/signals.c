/* Stands in for the default action of the fatal signals. Whoever asks is told that the default is in place. A
 * program's own handler gets the signal directly, but for SIGABRT, where we must see whether it returns. */
#include "fault/crash.h"
#include "fault/watch.h"
#include "hook/next.h"

#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 2, ABORT_WORDS = 48 };

static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static bool watching;
static struct sigaction abort_handler;
static struct range abort_code;

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    static word next;
    return ((__typeof__(&sigaction))next_cached(&next, "sigaction"))(number, action, old);
}

/* The same signal comes again if taking the stack blocks, as on a lock of the loader's. */
static int start_deadline(int number, long thread) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number};
    event._sigev_un._tid = (pid_t)thread;
    int timer;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) != 0) return -1;
    syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value = {PATIENCE_SECONDS, 0}}, NULL);
    return timer;
}

/* It stays pending until the handler returns, so the core dump shows the program where it was. */
static void raise_again(int number, siginfo_t *information, long thread) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, 8);
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, number, information) != 0)
        syscall(SYS_tgkill, getpid(), thread, number);
}

static void on_fatal(int number, siginfo_t *information, void *context) {
    static long recorder;
    static sigjmp_buf give_up;
    long thread = syscall(SYS_gettid), other = 0;
    if (__atomic_compare_exchange_n(&recorder, &other, thread, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        /* Nothing is recorded without a way out. The memory that is read may be the very thing that is
         * broken. */
        volatile int timer = start_deadline(number, thread);
        if (timer >= 0) {
            if (sigsetjmp(give_up, 1) == 0) crash_describe(number, information, context);
            syscall(SYS_timer_delete, timer);
            crash_save();
        }
        STORE(recorder, -1);
    } else if (other == thread) {
        siglongjmp(give_up, 1);
    } else {
        /* The first thread's signal is the one that would have ended the process. */
        for (int i = 0; other > 0 && i < 10 * (PATIENCE_SECONDS + 1); i++) pause_for(100 * MILLISECOND);
    }
    raise_again(number, information, thread);
}

static bool is_watched(int number) {
    for (size_t i = 0; LOAD(watching) && i < COUNT(fatal); i++)
        if (fatal[i] == number) return true;
    return false;
}

/* An alternate stack may be too small for us, and overflowing it must not turn another signal into SIGSEGV.
 */
static struct sigaction ours(int number) {
    return (struct sigaction){.sa_sigaction = on_fatal,
                              .sa_flags = SA_SIGINFO | SA_NODEFER | (number == SIGSEGV ? SA_ONSTACK : 0)};
}

/* abort's return address is among the few frames that raise leaves. */
static bool came_from_abort(const ucontext_t *context) {
    const word *stack = (const word *)context->uc_mcontext.gregs[REG_RSP];
    for (size_t i = 0; i < ABORT_WORDS; i++)
        if (within(abort_code, stack[i])) return true;
    return false;
}

/* LLVM, which many drivers contain, has a handler that returns. abort then ends the process past us. */
static void on_abort(int number, siginfo_t *information, void *context) {
    abort_handler.sa_sigaction(number, information, context);
    if (information->si_code != SI_TKILL || !came_from_abort(context)) return;
    struct sigaction standing_in = ours(number);
    real_sigaction(number, &standing_in, NULL);
    syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){UINT64_C(1) << (number - 1)}, NULL, 8);
    on_fatal(number, information, context);
}

/* Puts ours in front of the action that the program has just set, or had set before we watched. */
static void stand_in(int number) {
    struct sigaction theirs, standing_in = ours(number);
    if (real_sigaction(number, NULL, &theirs) != 0 || is_ours((word)theirs.sa_handler)) return;
    if (theirs.sa_handler == SIG_DFL) {
        real_sigaction(number, &standing_in, NULL);
    } else if (number == SIGABRT && theirs.sa_handler != SIG_IGN) {
        abort_handler = theirs;
        theirs.sa_sigaction = on_abort;
        theirs.sa_flags |= SA_SIGINFO;
        real_sigaction(number, &theirs, NULL);
    }
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    int result = real_sigaction(number, action, old);
    if (result != 0 || !is_watched(number)) return result;
    if (old && old->sa_sigaction == on_fatal) *old = (struct sigaction){.sa_handler = SIG_DFL};
    if (old && old->sa_sigaction == on_abort) *old = abort_handler;
    if (action) stand_in(number);
    return result;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
    static word next;
    sighandler_t old = ((__typeof__(&signal))next_cached(&next, "signal"))(number, handler);
    if (old == SIG_ERR || !is_watched(number)) return old;
    if ((word)old == (word)on_fatal) old = SIG_DFL;
    if ((word)old == (word)on_abort) old = abort_handler.sa_handler;
    stand_in(number);
    return old;
}

void signals_watch(void) {
    if (__atomic_exchange_n(&watching, true, __ATOMIC_ACQ_REL)) return;
    crash_prepare();
    Dl_info where;
    const ElfW(Sym) *symbol = NULL;
    word start = next_definition("abort");
    if (dladdr1((void *)start, &where, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        abort_code = (struct range){start + 1, start + symbol->st_size};
    for (size_t i = 0; i < COUNT(fatal); i++) stand_in(fatal[i]);
}
