/* Lets a memory pool of your own report its blocks to LeakLedger. Copy this file, or add the folder that
 *
 *     python -c "import leakledger; print(leakledger.get_include())"
 *
 * prints. There is nothing to link but, before glibc 2.34, -ldl. Outside `leakledger run` the calls do
 * nothing.
 */
#ifndef LEAKLEDGER_H
#define LEAKLEDGER_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

/* `found` remembers the answer; it holds its own address where there is no such function. */
static inline void *leakledger_find_(void **found, const char *name) {
    void *function = __atomic_load_n(found, __ATOMIC_ACQUIRE);
    if (!function) {
        function = dlsym(NULL, name);
        if (!function) dlerror(), function = (void *)found;
        __atomic_store_n(found, function, __ATOMIC_RELEASE);
    }
    return function == (void *)found ? NULL : function;
}

/* Call as the pool hands a block out. `address` must be the pointer that its user will keep: a block to which
 * no pointer is left is reported as lost. The first 31 bytes of `pool` name the pool in reports. */
static inline void leakledger_pool_alloc(const char *pool, const void *address, size_t size) {
    static void *found;
    void *function = leakledger_find_(&found, "leakledger_v1_pool_alloc");
    void (*call)(const char *, const void *, size_t);
    memcpy(&call, &function, sizeof call);
    if (call) call(pool, address, size);
}

/* Call as the block comes back, before the pool can hand it out again. */
static inline void leakledger_pool_free(const void *address) {
    static void *found;
    void *function = leakledger_find_(&found, "leakledger_v1_pool_free");
    void (*call)(const void *);
    memcpy(&call, &function, sizeof call);
    if (call) call(address);
}

#endif
