/* Prints the nanoseconds that a clCreateBuffer and its release take. Usage: opencl_pair DEPTH PAIRS */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static cl_context context;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static __attribute__((noinline)) double measure(int depth, int pairs) {
    if (depth > 1) {
        volatile double result = measure(depth - 1, pairs);
        return result;
    }
    double start = now();
    for (int i = 0; i < pairs; i++)
        if (clReleaseMemObject(clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL))) exit(1);
    return (now() - start) / pairs;
}

int main(int count, char **arguments) {
    cl_platform_id platform;
    cl_device_id device;
    if (count != 3 || clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    measure(atoi(arguments[1]), 10000);
    printf("%f\n", measure(atoi(arguments[1]), atoi(arguments[2])));
    return clReleaseContext(context);
}
