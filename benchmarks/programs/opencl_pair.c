/* For each line `THREADS,DEPTH PAIRS`, shares that many clCreateBuffer and release pairs among the threads,
 * and prints the wall time over their number. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_THREADS = 64 };

static cl_context context;
static pthread_barrier_t gate;
static int threads, depth, pairs;
static struct span {
    double start, end;
} spans[MOST_THREADS];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static __attribute__((noinline)) int work(int frames, int count) {
    if (frames > 1) {
        volatile int result = work(frames - 1, count);
        return result;
    }
    for (int i = 0; i < count; i++)
        if (clReleaseMemObject(clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL))) exit(1);
    return 0;
}

static void *measure(void *place) {
    struct span *span = place;
    work(depth, 1);
    pthread_barrier_wait(&gate);
    span->start = now();
    work(depth, pairs / threads);
    span->end = now();
    return NULL;
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    while (scanf("%d,%d %d", &threads, &depth, &pairs) == 3 && threads <= MOST_THREADS) {
        pthread_t workers[MOST_THREADS];
        pthread_barrier_init(&gate, NULL, threads);
        for (int i = 1; i < threads; i++) pthread_create(&workers[i], NULL, measure, &spans[i]);
        measure(&spans[0]);
        struct span all = spans[0];
        for (int i = 1; i < threads; i++) {
            pthread_join(workers[i], NULL);
            if (spans[i].start < all.start) all.start = spans[i].start;
            if (spans[i].end > all.end) all.end = spans[i].end;
        }
        pthread_barrier_destroy(&gate);
        printf("{\"seconds\": %g}\n", (all.end - all.start) / (pairs / threads * threads));
        fflush(stdout);
    }
    return clReleaseContext(context);
}
