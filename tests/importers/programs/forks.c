/* Loses 10 bytes, forks a child that loses 20 more and one that runs another program, and exits with 7. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void lose(size_t size) {
    char *volatile block = malloc(size);
    block = NULL;
}

int main(void) {
    lose(10);
    if (fork() == 0) {
        lose(20);
        exit(0);
    }
    if (fork() == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        execlp("cc", "cc", "--version", NULL);
        _exit(1);
    }
    while (wait(NULL) > 0) {
    }
    puts("done");
    return 7;
}
