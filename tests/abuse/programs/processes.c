#include "abuse.h"

#include <link.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>

int stop;

/* In a context of their own, so that no child inherits a lock of the driver's that it needs. */
static void *allocate_meanwhile(void *own) {
    while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) FREE(clCreateBuffer(own, 0, 64, NULL, NULL));
    return NULL;
}

pthread_barrier_t inside;

static int wait_twice(struct dl_phdr_info *object, size_t size, void *unused) {
    return pthread_barrier_wait(&inside), pthread_barrier_wait(&inside), 1;
}

static void *sit_in_loader(void *unused) { return dl_iterate_phdr(wait_twice, NULL), NULL; }

STEP pid_t fork_and_plant(void) {
    pid_t child = fork();
    if (child) return child;
    alarm(20);
    plant();
    _exit(0);
}

SCENE(fork_while_allocating) {
    start(), plant();
    cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    pthread_t one = begin(allocate_meanwhile, own), other = begin(allocate_meanwhile, own);
    pid_t children[8];
    for (int i = 0; i < 8; i++) children[i] = fork_and_plant();
    __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
    pthread_join(one, NULL), pthread_join(other, NULL);
    for (int i = 0; i < 8; i++) await(children[i]);
    clReleaseContext(own);
}

/* As profilers and unwinders do. glibc leaves that lock held in the child. */
SCENE(fork_while_listing_libraries) {
    start(), plant();
    pthread_barrier_init(&inside, NULL, 2);
    pthread_t thread = begin(sit_in_loader, NULL);
    pthread_barrier_wait(&inside);
    await(fork_and_plant());
    pthread_barrier_wait(&inside);
    pthread_join(thread, NULL);
}

/* The child frees its copy of a block that the parent keeps. */
SCENE(fork_without_handlers) {
    start(), plant();
    pid_t child = _Fork();
    if (!child) FREE(kept[0]), keep(), _exit(0);
    await(child);
}

/* Each link runs the next in another way, and the last one leaks. */
SCENE(chain) {
    char *self = program_invocation_name, *next[] = {self, "chain", arguments[0] + 1, NULL}, line[PATH_MAX + 64];
    snprintf(line, sizeof line, "exec '%s' chain '%s'", self, next[2]);
    pid_t child = 0;
    switch (arguments[0][0]) {
    case '\0': start(), plant(); return;
    case 'c': clearenv(), execv(self, next); abort();
    case 'e': execve(self, next, environ); abort();
    case 'l': execle(self, self, "chain", next[2], NULL, environ); abort();
    case 'f': fexecve(open(self, O_RDONLY), next, environ); abort();
    case 'F': fexecve(open(self, O_RDONLY), next, (char *[]){NULL}); abort();
    case 'A': execveat(AT_FDCWD, self, next, (char *[]){NULL}, 0); abort();
    case 'p': CHECK(posix_spawn(&child, self, NULL, NULL, next, environ)); break;
    case 'P': CHECK(posix_spawn(&child, self, NULL, NULL, next, (char *[]){NULL})); break;
    case 'v': if (!(child = vfork())) execv(self, next), _exit(1); break;
    case 'V': if (!(child = vfork())) execve(self, next, (char *[]){NULL}), _exit(1); break;
    case 'S': clearenv(); /* falls through */
    case 's': printf("%#x\n", system(line)); break;
    case 'o': printf("%#x\n", pclose(popen(line, "w"))); break;
    }
    if (child) await(child);
}

SCENE(failed_exec) {
    start(), plant();
    printf("%d\n", execl("/nonexistent", "none", NULL) < 0 && errno == ENOENT);
    printf("%d\n", execve("/nonexistent", arguments, NULL) < 0 && errno == ENOENT);
    printf("%d\n", fexecve(999, arguments, (char *[]){NULL}) < 0 && errno == EBADF);
}

STEP void detach(void) {
    if (fork()) _exit(0);
    CHECK(setsid() < 0);
    if (fork()) _exit(0);
    CHECK(chdir("/"));
    umask(0777);
    closefrom(0);
}

/* Talks to the test through two FIFOs. */
SCENE(daemon_at_work) {
    detach();
    start(), plant();
    FILE *to_test = fopen(arguments[0], "w");
    fputs("ready\n", to_test), fflush(to_test);
    close(open(arguments[1], O_RDONLY));
    for (int i = 0; i < 10000; i++) keep();
    fputs("done\n", to_test);
    exit(3);
}

/* The command lasts as long as the daemon does. */
SCENE(daemon_awaited) {
    int ends[2];
    CHECK(pipe(ends));
    if (fork()) return close(ends[1]), (void)read(ends[0], ends, 1);
    if (fork()) _exit(0);
    CHECK(setsid() < 0 || chdir("/"));
    umask(0777);
    close(0), close(1), close(2);
    start(), plant();
    for (int i = 0; i < 5000; i++) keep();
    exit(0);
}

/* Whatever we wrote through a number that was once ours would land in this file. */
SCENE(reuse_descriptors) {
    start();
    for (int round = 0; round < 3; round++) {
        closefrom(3);
        for (int i = 3; i < 40; i++) CHECK(open(arguments[0], O_RDWR | O_CREAT, 0600) != i);
        for (int i = 0; i < 4000; i++) keep();
    }
    lose();
    printf("%d, %ld bytes\n", dup(0), (long)lseek(3, 0, SEEK_END));
}

STEP void use_up_descriptors(void) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16});
    while (dup(0) >= 0) {}
}

SCENE(no_descriptor_left) {
    start(), plant();
    use_up_descriptors();
    for (int i = 0; i < 5000; i++) keep();
}

SCENE(no_descriptor_for_a_child) {
    start(), plant();
    pid_t child = fork();
    if (!child) use_up_descriptors(), plant(), _exit(0);
    await(child);
}

/* As a server does once it has its port. */
SCENE(child_drops_privileges) {
    start(), plant();
    pid_t child = fork();
    if (!child) CHECK(setgid(65534) || setuid(65534)), plant(), _exit(0);
    await(child);
}

SCENE(fork_once) { start(), plant(), await(fork_and_plant()); }
