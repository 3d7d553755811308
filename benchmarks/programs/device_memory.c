/* Fills device blocks with random bytes, times copying them to the host, and loses a few small blocks, so that
 * the scan has to search them all. With -DCUDA it uses that driver, and otherwise OpenCL.
 * Usage: device_memory BLOCKS KIB_EACH LOST */
#include "timing.h"

enum { COPY_BYTES = 16 << 20 };

#ifdef CUDA
#include <dlfcn.h>

typedef uintptr_t block;
typedef int function(uintptr_t, uintptr_t, uintptr_t);
static void *driver;
void *context;

#define CU(name, a, b, c)                                                                                    \
    do {                                                                                                     \
        static function *found;                                                                              \
        CHECK(!found && !(found = (function *)dlsym(driver, #name)));                                        \
        CHECK(found((uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c)));                                        \
    } while (0)

static void start(void) {
    CHECK(!(driver = dlopen("libcuda.so.1", RTLD_NOW)));
    CU(cuInit, 0, 0, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0, 0);
    CU(cuCtxSetCurrent, context, 0, 0);
}

static block allocate(size_t bytes) {
    block made;
    CU(cuMemAlloc_v2, &made, bytes, 0);
    return made;
}

static void put(block to, size_t at, void *from, size_t bytes) { CU(cuMemcpyHtoD_v2, to + at, from, bytes); }
static void get(block from, size_t at, void *to, size_t bytes) { CU(cuMemcpyDtoH_v2, to, from + at, bytes); }
#else
#include "opencl.h"

typedef cl_mem block;
cl_command_queue queue;

static void start(void) {
    start_opencl();
    CHECK(!(queue = clCreateCommandQueue(context, device, 0, NULL)));
}

static block allocate(size_t bytes) { return new_buffer(bytes); }

static void put(block to, size_t at, void *from, size_t bytes) {
    CHECK(clEnqueueWriteBuffer(queue, to, CL_TRUE, at, bytes, from, 0, NULL, NULL));
}

static void get(block from, size_t at, void *to, size_t bytes) {
    CHECK(clEnqueueReadBuffer(queue, from, CL_TRUE, at, bytes, to, 0, NULL, NULL));
}
#endif

block *held;
static size_t count, bytes;

static double copy_all(void (*copy)(block, size_t, void *, size_t), void *host) {
    double started = now();
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < bytes; at += COPY_BYTES)
            copy(held[i], at, host, bytes - at < COPY_BYTES ? bytes - at : COPY_BYTES);
    return now() - started;
}

int main(int argument_count, char **arguments) {
    double started = now();
    CHECK(argument_count != 4);
    count = atol(arguments[1]);
    bytes = atol(arguments[2]) << 10;
    start();
    for (int i = 0; i < atoi(arguments[3]); i++) allocate(4);
    uint64_t *host = malloc(COPY_BYTES);
    for (size_t i = 0; i < COPY_BYTES / 8; i++) host[i] = random_word();
    held = calloc(count, sizeof *held);
    for (size_t i = 0; i < count; i++) held[i] = allocate(bytes);
    copy_all(put, host);
    printf("copy %f\n", copy_all(get, host));
    free(host);
#ifdef CUDA
    CU(cuMemAllocHost_v2, &host, COPY_BYTES, 0);
    printf("pinned %f\n", copy_all(get, host));
    CU(cuMemFreeHost, host, 0, 0);
#endif
    time_the_scan(started);
}
