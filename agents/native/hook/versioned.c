/* dlvsym. AMD's symbols have versions, and our exports do not answer to one that is asked for by name. */
#include "backend/hip.h"
#include "backend/hsa.h"
#include "driver/drivers.h"
#include "hook/next.h"
#include "stack/objects.h"

#include <dlfcn.h>
#include <errno.h>

typedef void *dlvsym_function(void *, const char *, const char *);

struct versioned {
    word value;
    dlvsym_function *forward; /* if set, our dlvsym jumps there instead of returning `value` */
};

/* Sanitizer runtimes call this before libc is ready, so other names call nothing. */
struct versioned versioned_intercept(void *handle, const char *name, const char *version, word caller);
struct versioned versioned_intercept(void *handle, const char *name, const char *version, word caller) {
    static word next;
    struct versioned answer = {.forward = (dlvsym_function *)next_cached(&next, "dlvsym")};
    bool amds = name && name[0] == 'h' && (name[1] == 'i' || name[1] == 's');
    const struct hook *hook = !amds ? NULL : name[1] == 'i' ? hip_hook(name) : hsa_hook(name);
    if (!hook) return answer;
    int saved = errno;
    drivers_refresh();
    struct object object;
    /* A library that asks for the next definition is a shim, whose caller has been through our export. */
    bool from_shim = handle == RTLD_NEXT && object_at(caller, &object) && object.path[0];
    word found = from_shim || is_driver(caller) ? 0 : (word)answer.forward(handle, name, version);
    if (found) answer = (struct versioned){.value = hook_bind(hook, found)};
    errno = saved;
    return answer;
}

/* The real dlvsym finds the caller's scope from its return address, so it is reached by a jump. An
 * instrumented build of this library cannot run as early as its sanitizer calls it. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
__asm__(".pushsection .text\n.globl dlvsym\n.type dlvsym, @function\ndlvsym:\n.cfi_startproc\nendbr64\n"
        "mov (%rsp), %rcx\n"
        ".irp register, rdi, rsi, rdx\npush %\\register\n.cfi_adjust_cfa_offset 8\n.endr\n"
        "call versioned_intercept\nmov %rdx, %r11\n"
        ".irp register, rdx, rsi, rdi\npop %\\register\n.cfi_adjust_cfa_offset -8\n.endr\n"
        "test %r11, %r11\njz 1f\njmp *%r11\n1: ret\n"
        ".cfi_endproc\n.size dlvsym, . - dlvsym\n.popsection");
#endif
