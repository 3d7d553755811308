/* Each call makes a kernel and never releases it. The last one's argument is dropped too. */
#include "gpu.h"

cl_program program;

STEP void launch(void) {
    size_t items = 100;
    cl_mem buffer;
    cl_kernel kernel = clCreateKernel(program, "touch", NULL); /* lost 10 */
    ALLOCATE(buffer);                                          /* lost 10 */
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL) || clFinish(queue));
    FIX(clReleaseKernel(kernel), FREE(buffer));
}

int main(void) {
    start();
    BUILD(program);
    for (int i = 0; i < 10; i++) launch();
}
