/* A job on a terminal, which says what reaches it. */
#include "abuse.h"

static void tell(int number) { dprintf(1, "got SIG%s\n", sigabbrev_np(number)); }

/* Signals that are named as arguments are handled. It answers each line, and stops itself on "stop". */
SCENE(job) {
    start(), plant();
    for (; *arguments; arguments++) signal(atoi(*arguments), tell);
    printf("ready %d\n", getpid());
    for (char line[99]; fgets(line, sizeof line, stdin) && strcmp(line, "end\n");) {
        if (strcmp(line, "stop\n") == 0) raise(SIGSTOP);
        printf("heard %s", line);
    }
}
