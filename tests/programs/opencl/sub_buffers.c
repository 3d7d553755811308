/* A dropped sub-buffer keeps its released parent alive. A kept one leads to its dropped parent. */
#include "gpu.h"

cl_mem kept;

STEP void divide(void) {
    cl_buffer_region region = {0, 1024};
    cl_mem parent;
    ALLOCATE(parent);                                                                        /* indirect */
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL); /* lost */
    CHECK(!part);
    FREE(parent);
    FIX(FREE(part));
    ALLOCATE(parent);                                                                 /* held */
    kept = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL); /* held */
}

int main(void) {
    start();
    divide();
}
