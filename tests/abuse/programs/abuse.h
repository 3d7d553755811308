/* What the hostile workloads share. They run on OpenCL, and `main` picks a scene by its name.
 * A block from `lose` is lost, and one from `keep` is not. */
#pragma once

#include "gpu.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>

#define SCENE(name)                                                                                \
    static void name(char **arguments);                                                            \
    __attribute__((used, section("scenes"))) static struct scene name##_scene = {#name, name};     \
    static __attribute__((noinline)) void name(char **arguments)

struct scene {
    const char *name;
    void (*play)(char **arguments);
};
extern struct scene __start_scenes[], __stop_scenes[];

block kept[1 << 16];
int kept_count;

STEP void lose(void) {
    volatile block it;
    ALLOCATE(it);
    it = NULL;
}

STEP void keep(void) { ALLOCATE(kept[__atomic_fetch_add(&kept_count, 1, __ATOMIC_RELAXED)]); }

STEP void churn(int times) {
    for (volatile block it; times--; it = NULL) {
        ALLOCATE(it);
        FREE(it);
    }
}

STEP void plant(void) { lose(), keep(); }

STEP pthread_t begin(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument));
    return thread;
}

STEP void await(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) != child);
    if (status) printf("a child ended with %#x\n", status);
}

/* Tells the test its id, and goes on at a line of input or at the end of it. */
STEP void meet_test(void) {
    printf("%d\n", getpid());
    getchar();
}

/* A status that is not 0 shows that the workload's own is passed on. */
int main(int count, char **arguments) {
    setlinebuf(stdout);
    for (struct scene *scene = __start_scenes; scene < __stop_scenes; scene++) {
        if (strcmp(scene->name, arguments[1]) != 0) continue;
        scene->play(arguments + 2);
        puts("finished");
        fputs("said on stderr\n", stderr);
        return 3;
    }
    abort();
}
