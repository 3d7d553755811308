/* The oracle: counts the driver calls that CUPTI sees succeed. Loaded through CUDA_INJECTION64_PATH.
 * The counters live in the file CALL_COUNTS, so calls during exit are kept too. */
#include <cupti.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *const allocations[] = {"cuMemAlloc", "cuMemHostAlloc", "cuMemCreate", "cuMemHostRegister",
                                          "cuArrayCreate", "cuArray3DCreate", "cuMipmappedArrayCreate", NULL};
static const char *const frees[] = {"cuMemFree", "cuMemRelease", "cuMemHostUnregister", "cuArrayDestroy",
                                    "cuMipmappedArrayDestroy", NULL};
static long *counts;

static int among(const char *name, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (strncmp(name, *prefixes, strlen(*prefixes)) == 0) return 1;
    return 0;
}

static void CUPTIAPI on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    const CUpti_CallbackData *call = data;
    if (call->callbackSite != CUPTI_API_EXIT) return;
    int allocates = among(call->functionName, allocations), releases = among(call->functionName, frees);
    if ((!allocates && !releases) || *(CUresult *)call->functionReturnValue != CUDA_SUCCESS) return;
    /* The first parameter is the block, or where a new one is written. */
    void **first = *(void ***)call->functionParams;
    if (first && (releases || strstr(call->functionName, "Register") || *first)) __sync_fetch_and_add(&counts[releases], 1);
}

int InitializeInjection(void) {
    int file = open(getenv("CALL_COUNTS"), O_RDWR);
    counts = mmap(NULL, 2 * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, on_call, NULL) || cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API)) abort();
    return 1;
}
