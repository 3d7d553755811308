/* Notes a program that is started without the environment that would have it audited. `run` decides whether
 * it matters. The environment is left as the workload made it. A child of vfork gets here, so nothing is
 * locked. */
#include "hook/next.h"
#include "hook/passage.h"
#include "ledger/layout.h"
#include "scan/ask.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { AFTER_ARGUMENTS = UINT8_MAX };

static bool sets(char *const *environment, const char *name, const char *part) {
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, strlen(name)) == 0 && strstr(*environment, part)) return true;
    return false;
}

static char *const *environment_of(const struct passage *passage, const word *registers) {
    size_t number = passage->details;
    if (number == AFTER_ARGUMENTS)
        for (number = 3; passage_argument(registers, number - 1);) number++;
    return number ? (char *const *)passage_argument(registers, number) : environ;
}

/* A record is why, the directory and the program, each ended by NUL. A nested run has a folder of its own. */
static void note(int directory, const char *program, char *const *environment) {
    if (!run_folder() || !program) return;
    bool preloaded = sets(environment, "LD_PRELOAD=", "libleakledger.so");
    if (preloaded && sets(environment, "LEAKLEDGER_RUN=", run_folder())) return;
    const char *why = preloaded && sets(environment, "LEAKLEDGER_RUN=", "/") ? "nested" : "cleared";
    char path[FOLDER_BYTES + sizeof "/unaudited"] = "/proc/self/cwd", place[1024] = "";
    if (directory != AT_FDCWD) snprintf(path, sizeof path, "/proc/self/fd/%d", directory);
    syscall(SYS_readlink, path, place, sizeof place - 1);
    strcpy(stpcpy(path, run_folder()), "/unaudited");
    struct iovec record[] = {
        {(void *)why, strlen(why) + 1}, {place, strlen(place) + 1}, {(void *)program, strlen(program) + 1}};
    long bytes = (long)(record[0].iov_len + record[1].iov_len + record[2].iov_len);
    long file = syscall(SYS_open, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file >= 0) syscall(SYS_fchmod, file, 0600); /* whatever the umask */
    bool noted = file >= 0 && may_grow_to(syscall(SYS_lseek, file, 0, SEEK_END) + bytes + PAGE) &&
                 syscall(SYS_writev, file, record, COUNT(record)) == bytes;
    if (file >= 0) syscall(SYS_close, file);
    if (!noted) ask_to_note_unreached();
}

static void look(const struct passage *passage, const word *registers) {
    note(AT_FDCWD, passage->subject ? (const char *)passage_argument(registers, passage->subject) : "/bin/sh",
         environment_of(passage, registers));
}

static void look_at_descriptor(const struct passage *passage, const word *registers) {
    note((int)passage_argument(registers, 1), "", environment_of(passage, registers));
}

/* No passage, since glibc has had it only since 2.34. */
EXPORT int execveat(int directory, const char *path, char *const arguments[], char *const environment[],
                    int flags);
int execveat(int directory, const char *path, char *const arguments[], char *const environment[], int flags) {
    static word next;
    note(directory, path, environment);
    if (next_cached(&next, "execveat"))
        return ((__typeof__(&execveat))next)(directory, path, arguments, environment, flags);
    return (int)syscall(SYS_execveat, directory, path, arguments, environment, flags);
}

EXPORT_PASSAGE(fexecve, look_at_descriptor, .details = 3);
EXPORT_PASSAGE(execve, look, .subject = 1, .details = 3);
EXPORT_PASSAGE(execvpe, look, .subject = 1, .details = 3);
EXPORT_PASSAGE(execle, look, .subject = 1, .details = AFTER_ARGUMENTS);
EXPORT_PASSAGE(execv, look, .subject = 1);
EXPORT_PASSAGE(execvp, look, .subject = 1);
EXPORT_PASSAGE(execl, look, .subject = 1);
EXPORT_PASSAGE(execlp, look, .subject = 1);
EXPORT_PASSAGE(posix_spawn, look, .subject = 2, .details = 6);
EXPORT_PASSAGE(posix_spawnp, look, .subject = 2, .details = 6);
EXPORT_PASSAGE(system, look);
EXPORT_PASSAGE(popen, look);
