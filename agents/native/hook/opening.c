#include "hook/opening.h"

#include "backend/cuda.h"
#include "backend/hip.h"
#include "backend/hsa.h"
#include "backend/openmp.h"
#include "driver/drivers.h"
#include "driver/imports.h"
#include "hook/lookup.h"
#include "hook/passage.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

/* How many objects the process had ever loaded before this thread's dlopen, or 0. */
static THREAD_LOCAL unsigned long long loaded_before;
static int unfinished; /* how many threads have such a count */

static void look_at_dlopen(const struct passage *passage, const word *registers) {
    (void)passage;
    enum { MODE = 1, RETURN_ADDRESS = 7 };
    word caller = registers[RETURN_ADDRESS];
    ompt_find_libomp((const char **)registers, caller);
    if (registers[MODE] & RTLD_DEEPBIND && !loaded_before && run_folder() && !is_driver(caller)) {
        loaded_before = objects_counts().loaded;
        __atomic_fetch_add(&unfinished, 1, __ATOMIC_ACQ_REL);
    }
}

EXPORT_PASSAGE(dlopen, look_at_dlopen);

static const struct hook *hook_of(const char *name) {
    if (name[0] == 'c') return name[1] == 'u' ? cuda_hook(name) : NULL;
    return name[0] != 'h' ? NULL : name[1] == 'i' ? hip_hook(name) : hsa_hook(name);
}

static bool is_lookup(const char *name) { return strcmp(name, "dlsym") == 0 || strcmp(name, "dlvsym") == 0; }

/* Each import keeps the runtime that it has, or would get. For one that is still to be bound, that is known
 * only if the library's own scope and the global one agree. */
static void rebind(const struct object *object, const struct import *import, void *library) {
    const struct hook *hook = hook_of(import->name);
    word real = *import->slot;
    if (!(hook || is_lookup(import->name)) || import->symbol->st_shndx != SHN_UNDEF || !real || is_ours(real))
        return;
    word ours = lookup_in(RTLD_DEFAULT, import->name);
    if (!is_ours(ours)) return;
    if (hook && within(object->span, real)) {
        word global = lookup_in(RTLD_NEXT, import->name);
        real = lookup_in(library, import->name);
        if (real && global && real != global) {
            facts_bypassed("a second runtime, through RTLD_DEEPBIND");
            return;
        }
    }
    if (real && !patch(import->slot, hook ? hook_bind(hook, real) : ours)) facts_bypassed(import->name);
}

struct place {
    size_t wanted, count;
    struct object object;
};

static bool find_object(const struct object *object, void *data) {
    struct place *place = data;
    place->object = *object;
    return place->count++ == place->wanted;
}

/* New objects are the last in the loader's list. */
void opening_finish(void) {
    if (!loaded_before) return;
    int saved = errno;
    unsigned long long fresh = objects_counts().loaded - loaded_before;
    loaded_before = 0;
    drivers_refresh();
    struct place all = {.wanted = SIZE_MAX};
    objects_each(find_object, &all);
    for (size_t i = all.count > fresh ? all.count - fresh : 1; i < all.count; i++) {
        struct place place = {.wanted = i};
        if (!objects_each(find_object, &place)) break;
        /* Opening it waits until a thread that is loading it has finished with its imports. */
        void *library = dlopen(place.object.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!library) continue;
        word start = place.object.span.start;
        if (!is_driver(start) && !is_ours(start)) imports_each(&place.object, rebind, library);
        lookup_close(library);
    }
    __atomic_fetch_sub(&unfinished, 1, __ATOMIC_ACQ_REL);
    errno = saved;
}

/* An import that is still to be bound points into its own object, and has not been called. */
static void check_import(const struct object *object, const struct import *import, void *data) {
    (void)data;
    word real = *import->slot;
    if (real && !is_ours(real) && !within(object->span, real) && import->symbol->st_shndx == SHN_UNDEF &&
        (hook_of(import->name) || is_lookup(import->name)))
        facts_bypassed("a library opened with RTLD_DEEPBIND");
}

static bool check_object(const struct object *object, void *data) {
    if (!is_driver(object->span.start) && !is_ours(object->span.start))
        imports_each(object, check_import, data);
    return false;
}

void opening_check(void) {
    if (LOAD(unfinished)) objects_each(check_object, NULL);
}
