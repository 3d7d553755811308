#include "hook/lookup.h"

#include "backend/cuda.h"
#include "backend/opencl.h"
#include "backend/openmp.h"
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

/* Answers that depend on an address. An entry that two threads have torn does not match its key. */
enum { REMEMBERED = 1024 };
static struct remembered {
    word value, check;
} remembered[REMEMBERED];
static word unloads;

static word key_of(word address, const char *name) { return mix(mix(address + LOAD(unloads)) + (word)name); }

static word recall(word key) {
    word value = LOAD(remembered[key % REMEMBERED].value);
    return LOAD(remembered[key % REMEMBERED].check) == (key ^ value) ? value : 0;
}

static word remember(word key, word value) {
    STORE(remembered[key % REMEMBERED].value, value);
    STORE(remembered[key % REMEMBERED].check, key ^ value);
    return value;
}

word lookup_beside(word address, const char *name) {
    word key = key_of(address, name), found = recall(key);
    struct object object;
    if (found || !object_at(address, &object) || !object.path[0]) return found;
    return remember(key, lookup_loaded(object.path, name));
}

static bool has_name(const struct object *object, void *data) {
    struct presence *presence = data;
    if (strncmp(object_name(object), presence->prefix, strlen(presence->prefix)) != 0) return false;
    presence->address = object->span.start;
    return true;
}

bool lookup_present(struct presence *presence) {
    struct object_counts counts = objects_counts();
    if (LOAD(presence->seen) != counts.loaded + counts.unloaded) {
        struct presence fresh = {.prefix = presence->prefix};
        objects_each(has_name, &fresh);
        STORE(presence->address, fresh.address);
        STORE(presence->seen, counts.loaded + counts.unloaded);
    }
    return LOAD(presence->address);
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

/* Wheels bring their own copies of these runtimes, so two callers may be bound to different ones. */
static word export_for_caller(const char *name, word caller) {
    static const char *const runtimes[] = {"libomptarget.so", "libgomp.so", "libgomp-"};
    word key = key_of(caller, name), real = recall(key);
    if (real) return real;
    real = hidden_by_export(name, caller);
    /* A tail call hides who the caller was. */
    for (size_t i = 0; i < COUNT(runtimes) && !real; i++) {
        struct presence runtime = {.prefix = runtimes[i]};
        if (lookup_present(&runtime)) real = lookup_beside(runtime.address, name);
    }
    drivers_refresh();
    return remember(key, real);
}

word lookup_export(struct binding *binding, word caller) {
    if (openmp_may_hook(binding->hook->name)) return export_for_caller(binding->hook->name, caller);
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

static bool is_offload_runtime(word address) {
    struct object object;
    return object_at(address, &object) && (strncmp(object_name(&object), "libgomp-plugin-", 15) == 0 ||
                                           strncmp(object_name(&object), "libomptarget", 12) == 0);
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
    if (run_folder()) openmp_found(hook, found, caller);
    return (struct answer){.value = is_code(found) ? hook_bind(hook, found) : found};
}

/* After the executable, we are next. If nobody else defines the name, nothing must be found. */
static struct answer answer_next(const char *name, word caller, struct answer usual) {
    struct object object;
    bool from_program = object_at(caller, &object) && !object.path[0];
    return from_program && !after_us(name) ? (struct answer){0} : usual;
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
    const struct hook *openmp = name && openmp_may_hook(name) ? openmp_hook(name) : NULL;
    if (openmp)
        return handle == RTLD_NEXT ? answer_next(name, caller, answer) : answer_for(openmp, handle, caller);
    if (!cuda && !opencl && !driver) return answer;
    int saved = errno;
    drivers_refresh();
    if (cuda) imports_restore_variables(caller);
    /* An offload runtime's blocks are not counted again, but its contexts and its failures matter. */
    if (cuda && driver && is_offload_runtime(caller)) driver = false;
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
        __atomic_fetch_add(&unloads, 1, __ATOMIC_ACQ_REL);
        unwind_forget();
        drivers_forget_unloaded();
        cuda_forget_unloaded();
    }
    return result;
}
