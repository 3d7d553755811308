/* Loses 30 bytes, and then does what its argument names to valgrind. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

static void lose(size_t size) {
    void *volatile block = malloc(size);
    block = NULL;
}

int main(int count, char **words) {
    lose(10), lose(20);
    char *volatile block = malloc(100);
    if (strcmp(words[1], "overlap") == 0) {
        VALGRIND_MALLOCLIKE_BLOCK(block + 90, 50, 0, 0);
        return 0;
    }
    free(block);
    if (strcmp(words[1], "error") == 0) block[0] = 1;
    if (strcmp(words[1], "print") == 0) VALGRIND_PRINTF_BACKTRACE("here\n");
    if (strcmp(words[1], "instruction") == 0) __asm__("vpxord %zmm0, %zmm0, %zmm0");
    if (strcmp(words[1], "killed") == 0) {
        VALGRIND_DO_LEAK_CHECK;
        /* Valgrind would report on a process that killed itself. */
        if (system("kill -9 $PPID")) pause();
    }
}
