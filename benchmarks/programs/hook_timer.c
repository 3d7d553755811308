/* Preloaded ahead of everything else, it times what follows it in PyTorch's report of each pool block. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <x86intrin.h>

#define REPORT _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
#define QUOTED(name) #name
#define NAME(name) QUOTED(name)

/* The allocator's lock is held around each call. */
uint64_t hook_ticks, hook_calls;

uint64_t ticks_now(void) { return __rdtsc(); }

void REPORT(void *block, int64_t size, size_t allocated, size_t reserved, uint16_t device) {
    static __typeof__(&REPORT) next;
    if (!next) next = dlsym(RTLD_NEXT, NAME(REPORT));
    if (!next) next = dlsym(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), NAME(REPORT));
    unsigned core;
    uint64_t start = __rdtscp(&core);
    next(block, size, allocated, reserved, device);
    hook_ticks += __rdtscp(&core) - start;
    hook_calls++;
}
