/* Notes a program that is started without the environment that would have it audited. `run` decides whether
 * it matters. The environment is left as the workload made it. A child of vfork gets here, so nothing is
 * locked. */
#include "hook/passage.h"
#include "ledger/layout.h"

#include <fcntl.h>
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

/* A record is the working directory and the program, each ended by NUL. A nested run has a folder of its own.
 */
static void look(const struct passage *passage, const word *registers) {
    char *const *environment = environment_of(passage, registers);
    const char *program =
        passage->subject ? (const char *)passage_argument(registers, passage->subject) : "/bin/sh";
    if (!run_folder() || !program) return;
    if (sets(environment, "LD_PRELOAD=", "libleakledger.so") &&
        sets(environment, "LEAKLEDGER_RUN=", run_folder()))
        return;
    char path[FOLDER_BYTES + sizeof "/unaudited"], directory[1024] = "";
    strcpy(stpcpy(path, run_folder()), "/unaudited");
    if (syscall(SYS_getcwd, directory, sizeof directory) < 0) directory[0] = '\0';
    long file = syscall(SYS_open, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0) return;
    struct iovec record[] = {{directory, strlen(directory) + 1}, {(void *)program, strlen(program) + 1}};
    if (may_grow_to(syscall(SYS_lseek, file, 0, SEEK_END) + record[0].iov_len + record[1].iov_len + PAGE))
        syscall(SYS_writev, file, record, COUNT(record));
    syscall(SYS_close, file);
}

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
