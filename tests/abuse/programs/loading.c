/* Libraries that come and go, and tiny stacks. The driver is the double of libcuda, whose path is the first
 * argument: it needs next to no stack, and can be unloaded. */
#include "gpu.h"

void *driver;
int (*allocate)(volatile block *, size_t), (*release)(block);
#undef ALLOCATE
#define ALLOCATE(place) CHECK(allocate(&(place), 4000))

#include "abuse.h"

#include <spawn.h>
#include <ucontext.h>

STEP void use_driver(const char *path) {
    void *current;
    CHECK(!(driver = dlopen(path, RTLD_NOW)));
    CHECK(((int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&current, 0));
    CHECK(((int (*)(void *))dlsym(driver, "cuCtxSetCurrent"))(current));
    allocate = dlsym(driver, "cuMemAlloc_v2"), release = dlsym(driver, "cuMemFree_v2");
}

STEP void drop_driver(void) {
    CHECK(((int (*)(int))dlsym(driver, "cuDevicePrimaryCtxRelease_v2"))(0));
    CHECK(dlclose(driver));
}

/* Returns where it lay. */
STEP void *call_plugin(const char *path, const char *function) {
    void *library = dlopen(path, RTLD_NOW);
    void (*work)(void *) = dlsym(library, function);
    work(allocate);
    CHECK(dlclose(library));
    return work;
}

SCENE(plugins) {
    use_driver(arguments[0]);
    void *first = call_plugin(arguments[1], "one");
    for (int i = 0; i < 20; i++)
        CHECK(call_plugin(arguments[2], "two") != first || call_plugin(arguments[1], "one") != first);
}

/* A library of the program's takes the driver's place, and holds the only pointer to a block. */
SCENE(in_the_drivers_place) {
    use_driver(arguments[0]);
    volatile block it;
    CHECK(allocate(&it, 64) || release(it));
    it = NULL;
    Dl_info before, after;
    dladdr(dlsym(driver, "cuInit"), &before);
    drop_driver();
    void *lookalike = dlopen(arguments[1], RTLD_NOW);
    dladdr(dlsym(lookalike, "cuInit"), &after);
    printf("the same place: %d\n", before.dli_fbase == after.dli_fbase);
    use_driver(arguments[0]);
    plant();
    *(block *)dlsym(lookalike, "holder") = kept[0];
    kept[0] = NULL;
}

static void *everything_for_the_first_time(void *data) {
    char **arguments = data;
    pid_t child;
    use_driver(arguments[0]);
    plant();
    CHECK(release((block)1) == 0);
    CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, arguments, (char *[]){NULL}));
    await(child);
    if (arguments[1] && !(child = fork())) plant(), _exit(0);
    if (arguments[1]) await(child);
    exit(3);
}

SCENE(everything) { everything_for_the_first_time(arguments); }

SCENE(tiny_stack) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN));
    CHECK(pthread_create(&thread, &attributes, everything_for_the_first_time, arguments));
    pthread_join(thread, NULL);
}

/* Calls a function from code with no unwind information, with anything at all in rbp. */
void call_with_rbp(void (*function)(void), void *rbp);
__asm__(".pushsection .text\ncall_with_rbp: push %rbp\nmov %rsi, %rbp\ncall *%rdi\npop %rbp\nret\n.popsection");

static void with_wild_rbp(void) { call_with_rbp(plant, (char *)sbrk(0) + (1ul << 32) - (uintptr_t)sbrk(0) % 16); }

/* With no limit, glibc gives the main thread's stack all the room down to the heap, which then grows into it. */
SCENE(coroutine_on_the_heap) {
    static ucontext_t caller, coroutine;
    use_driver(arguments[0]);
    keep();
    getcontext(&coroutine);
    for (int i = 0; i < 20; i++) coroutine.uc_stack = (stack_t){.ss_sp = malloc(100000), .ss_size = 100000};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, with_wild_rbp, 0);
    swapcontext(&caller, &coroutine);
    explicit_bzero(coroutine.uc_stack.ss_sp, coroutine.uc_stack.ss_size);
}

/* In a namespace of its own, the driver is bound past any preloaded library. */
SCENE(other_namespace) {
    use_driver(arguments[0]);
    plant();
    CHECK(!dlmopen(LM_ID_NEWLM, arguments[1], RTLD_NOW));
}
