#include "hook/lookup.h"

#include "backend/cuda.h"
#include "backend/opencl.h"
#include "driver/drivers.h"
#include "driver/imports.h"
#include "hook/next.h"
#include "python/extensions.h"
#include "stack/unwind.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

typedef void *dlsym_function(void *, const char *);

/* The next dlsym may be that of a library that the user preloads, which must keep working. */
static dlsym_function *next_dlsym(void) {
    static word next;
    return (dlsym_function *)next_cached(&next, "dlsym");
}

/* Another library's dlsym would take RTLD_NEXT to mean after itself. A failure is left for dlerror. */
static word after_us(const char *name) {
    dlsym_function *in_libc = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    volatile word found = (word)in_libc(RTLD_NEXT, name); /* not a tail call, which would hide who asks */
    return found;
}

word lookup_in(void *handle, const char *name) {
    word found = (word)next_dlsym()(handle, name);
    if (!found) dlerror();
    return found;
}

static int next_dlclose(void *handle) {
    static word next;
    return ((__typeof__(&dlclose))next_cached(&next, "dlclose"))(handle);
}

void lookup_close(void *handle) { next_dlclose(handle); }

word lookup_loaded(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) {
        dlerror();
        return 0;
    }
    word found = lookup_in(handle, name);
    lookup_close(handle);
    return is_ours(found) ? 0 : found;
}

/* What `caller` would have bound to without us: a global definition, or one among the libraries that it
 * needs. */
static word hidden_by_export(const char *name, word caller) {
    word real = after_us(name);
    if (!real) dlerror();
    struct object object;
    if (!real && object_at(caller, &object) && object.path[0]) real = lookup_loaded(object.path, name);
    return real;
}

word lookup_export(struct binding *binding, word caller) {
    word real = hidden_by_export(binding->hook->name, caller);
    /* A tail call hides who the caller was. */
    if (!real) real = lookup_loaded(CUDA_DRIVER, binding->hook->name);
    drivers_refresh();
    STORE(binding->real, real);
    return real;
}

struct answer {
    word value;
    dlsym_function *forward; /* if set, our dlsym jumps there instead of returning `value` */
};

static bool has_prefix(const char *name, char second) {
    return name[0] == 'c' && name[1] == second && name[2] >= 'A' && name[2] <= 'Z';
}

static bool is_module_init(const char *name) {
    return name[0] == 'P' && name[1] == 'y' && strncmp(name, "PyInit_", 7) == 0;
}

static struct answer answer_for(const struct hook *hook, void *handle, word caller) {
    word found = (word)next_dlsym()(handle, hook->name);
    if (!found) return (struct answer){0};
    if (is_ours(found)) {
        /* Our export must not make a driver seem to be there. This failure is meant for the program's
         * dlerror. */
        found = hidden_by_export(hook->name, handle == RTLD_DEFAULT ? caller : 0);
        if (!found) return (struct answer){.value = after_us(hook->name)};
    }
    return (struct answer){.value = is_code(found) ? hook_bind(hook, found) : found};
}

/* Called by our dlsym. Sanitizer runtimes call that before libc is ready, so other names do next to nothing.
 */
struct answer lookup_intercept(void *handle, const char *name, word caller);
struct answer lookup_intercept(void *handle, const char *name, word caller) {
    struct answer answer = {.forward = next_dlsym()};
    bool cuda = name && has_prefix(name, 'u'), opencl = name && has_prefix(name, 'l'),
         driver = is_driver(caller);
    const struct hook *extension = name && is_module_init(name) ? extension_hook(handle, name) : NULL;
    if (extension) return answer_for(extension, handle, caller);
    if (!cuda && !opencl && !driver) return answer;
    int saved = errno;
    drivers_refresh();
    if (cuda) imports_restore_variables(caller);
    const struct hook *hook = cuda ? cuda_hook(name) : opencl ? opencl_entry_hook(name) : NULL;
    /* An OpenCL name is not one of our exports, so the caller's own scope gives the right answer without us.
     */
    if (hook && !driver && handle != RTLD_NEXT && (cuda || handle != RTLD_DEFAULT))
        answer = answer_for(hook, handle, caller);
    errno = saved;
    return answer;
}

/* What is loaded next may take the same addresses. */
EXPORT int dlclose(void *handle) {
    unsigned long long before = objects_counts().unloaded;
    int result = next_dlclose(handle);
    if (objects_counts().unloaded != before) {
        unwind_forget();
        drivers_forget_unloaded();
        cuda_forget_unloaded();
    }
    return result;
}
