/* A buffer that the host may not read is the only holder of another. */
#include "gpu.h"

cl_mem sealed;

STEP void work(void) {
    cl_mem it;
    ALLOCATE(it); /* held */
    sealed = clCreateBuffer(context, CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR, sizeof it, &it, NULL); /* held */
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) {
    start();
    work();
}
