/* leaky.c for a driver that cannot compile kernels: it drops three buffers and keeps one in a global. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 1024 * 1024 };

cl_mem input;

static void check(cl_int status) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL error %d\n", status);
    exit(1);
}

static float process_batch(cl_context context, cl_command_queue queue, float value) {
    cl_int status;
    cl_mem result = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, &status); /* definite */
    check(status);
    check(clEnqueueFillBuffer(queue, input, &value, sizeof value, 0, BYTES, 0, NULL, NULL));
    check(clEnqueueCopyBuffer(queue, input, result, 0, 0, BYTES, 0, NULL, NULL));
    float first;
    check(clEnqueueReadBuffer(queue, result, CL_TRUE, 0, sizeof first, &first, 0, NULL, NULL));
#ifdef FIXED
    check(clReleaseMemObject(result));
#endif
    return first;
}

int main(void) {
    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status);
    input = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, &status); /* reachable */
    check(status);

    for (int batch = 1; batch <= 3; batch++)
        printf("batch %d: %g\n", batch, process_batch(context, queue, (float)batch));

    check(clReleaseCommandQueue(queue));
    check(clReleaseContext(context));
    return 0;
}
