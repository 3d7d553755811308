/* A kernel gives its program back. Kernels made all at once are lost along with theirs. */
#include "gpu.h"

cl_kernel kept;

STEP void build(void) {
    cl_program program;
    BUILD(program);                                /* held */
    kept = clCreateKernel(program, "touch", NULL); /* held */
    BUILD(program);                                /* indirect */
    cl_kernel all[4];
    CHECK(clCreateKernelsInProgram(program, 4, all, NULL)); /* lost */
    FIX(clReleaseKernel(all[0]), clReleaseProgram(program));
}

int main(void) {
    start();
    build();
}
