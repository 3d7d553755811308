/* Leaves a hook by other ways than returning, and then goes on further down the same stack. */
#include "abuse.h"

#include <csetjmp>
#include <sys/mman.h>

void (*leave)(void);
sigjmp_buf back;

/* The driver faults as it copies the contents, and the handler leaves. */
STEP void leave_an_allocation(void) {
    struct sigaction action = {};
    action.sa_handler = [](int) { leave(); };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, NULL);
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4096, unreadable, NULL);
    abort();
}

STEP void leave_a_release(void) {
    volatile block it;
    ALLOCATE(it);
    CHECK(clSetMemObjectDestructorCallback(it, [](cl_mem, void *) { leave(); }, NULL));
    FREE(it);
    abort();
}

/* The frames that were left stay as they were. */
STEP void plant_further_down(void) {
    char untouched[1 << 16];
    KEEP(untouched);
    churn(10), plant();
    KEEP(untouched);
}

static void (*way_in(char **arguments))(void) {
    start();
    return strcmp(arguments[0], "release") == 0 ? leave_a_release : leave_an_allocation;
}

SCENE(exception) {
    auto enter = way_in(arguments);
    leave = [] { throw 7; };
    try {
        enter();
    } catch (int number) {
        printf("caught %d\n", number);
    }
    plant_further_down();
}

SCENE(long_jump) {
    auto enter = way_in(arguments);
    leave = [] { siglongjmp(back, 1); };
    if (!sigsetjmp(back, 1)) enter();
    plant_further_down();
}

static void *be_cancelled(void *enter) {
    struct Cleanup {
        ~Cleanup() { puts("unwound"), plant_further_down(); }
    } cleanup;
    ((void (*)(void))enter)();
    return NULL;
}

SCENE(cancellation) {
    leave = [] { pthread_cancel(pthread_self()), pthread_testcancel(); };
    void *result;
    pthread_join(begin(be_cancelled, (void *)way_in(arguments)), &result);
    printf("%d\n", result == PTHREAD_CANCELED);
}
