/* One context is dropped with its queue. Another can still be had from its queue. */
#include "gpu.h"

cl_command_queue kept;

STEP void open_two(void) {
    cl_context first = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);  /* held */
    kept = clCreateCommandQueueWithProperties(first, device, NULL, NULL);    /* held */
    cl_context second = clCreateContext(NULL, 1, &device, NULL, NULL, NULL); /* indirect */
    cl_command_queue other = clCreateCommandQueue(second, device, 0, NULL);  /* lost */
    CHECK(!other);
    FIX(clReleaseCommandQueue(other), clReleaseContext(second));
}

int main(void) {
    start();
    open_two();
}
