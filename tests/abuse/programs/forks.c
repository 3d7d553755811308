/* Forks that no fork handler can tidy up after. Each child takes one block from a pool of its own. */
#define _GNU_SOURCE
#include "gpu.h"
#include <leakledger.h>

#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { CHILDREN = 40 };
static volatile sig_atomic_t forks, is_child;

static void fork_here(int number) {
    if (forks == CHILDREN || is_child) return;
    forks++;
    is_child = _Fork() == 0;
}

/* The handler often interrupts a record, to which the child then returns. */
static void in_a_signal_handler(void) {
    signal(SIGPROF, fork_here);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (char *pointer = (char *)4096; forks < CHILDREN && !is_child; pointer += 16) {
        leakledger_pool_alloc("pool", pointer, 16);
        leakledger_pool_free(pointer);
    }
}

int main(int count, char **words) {
    leakledger_pool_alloc("pool", (void *)64, 16), leakledger_pool_free((void *)64);
    if (strcmp(words[1], "raw") == 0) is_child = syscall(SYS_fork) == 0;
    else in_a_signal_handler();
    if (is_child) leakledger_pool_alloc("child", (void *)64, 16), leakledger_pool_free((void *)64), _exit(0);
    int status, failed = 0;
    while (wait(&status) > 0) failed += status != 0;
    printf("%d failed\n", failed);
}
