/* A context on the first OpenCL device. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include "timing.h"

#include <CL/cl.h>

cl_device_id device;
cl_context context;

static inline void start_opencl(void) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(!(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL)));
}

static inline cl_mem new_buffer(size_t bytes) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    CHECK(!buffer);
    return buffer;
}
