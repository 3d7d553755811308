/* An OpenCL program with a leak: it drops three buffers, keeps one in a global, and frees the rest.
 * Compile with -DFIXED for its corrected twin. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 256 * 1024, BYTES = COUNT * sizeof(float) };

static const char *source = "kernel void scale(global float *out, global const float *weights, float by) {"
                            "  out[get_global_id(0)] = weights[get_global_id(0)] * by;"
                            "}";

cl_mem weights;

static void check(cl_int status) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL error %d\n", status);
    exit(1);
}

static float process_batch(cl_context context, cl_command_queue queue, cl_kernel kernel, float by) {
    cl_int status;
    cl_mem result = clCreateBuffer(context, CL_MEM_WRITE_ONLY, BYTES, NULL, &status); /* definite */
    check(status);
    check(clSetKernelArg(kernel, 0, sizeof result, &result));
    check(clSetKernelArg(kernel, 1, sizeof weights, &weights));
    check(clSetKernelArg(kernel, 2, sizeof by, &by));
    size_t items = COUNT;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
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
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status);
    check(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "scale", &status);
    check(status);

    weights = clCreateBuffer(context, CL_MEM_READ_ONLY, BYTES, NULL, &status); /* reachable */
    check(status);
    const float one = 1;
    check(clEnqueueFillBuffer(queue, weights, &one, sizeof one, 0, BYTES, 0, NULL, NULL));
    cl_mem scratch = clCreateBuffer(context, CL_MEM_READ_WRITE, 4 * BYTES, NULL, &status);
    check(status);

    for (int batch = 1; batch <= 3; batch++)
        printf("batch %d: %g\n", batch, process_batch(context, queue, kernel, (float)batch));

    check(clReleaseMemObject(scratch));
    check(clReleaseKernel(kernel));
    check(clReleaseProgram(program));
    check(clReleaseCommandQueue(queue));
    check(clReleaseContext(context));
    return 0;
}
