/* Each launch asks for an event and never releases it. */
#include "gpu.h"

cl_program program;
cl_kernel kernel;
cl_mem buffer;

STEP void launch(void) {
    size_t items = 100;
    cl_event done;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &done)); /* lost 50 */
    CHECK(clWaitForEvents(1, &done));
    FIX(clReleaseEvent(done));
}

int main(void) {
    start();
    BUILD(program);
    kernel = clCreateKernel(program, "touch", NULL);
    ALLOCATE(buffer); /* held */
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    for (int i = 0; i < 50; i++) launch();
}
