/* A buffer is in use through its mapping, which holds another. A third is dropped after its unmap. */
#include "gpu.h"

cl_mem *mapping;

STEP void work(void) {
    cl_mem it;
    ALLOCATE(it); /* held */
    mapping = clEnqueueMapBuffer(queue, it, CL_TRUE, CL_MAP_WRITE, 0, 4000, 0, NULL, NULL, NULL);
    ALLOCATE(mapping[3]); /* held */
    ALLOCATE(it);         /* lost */
    void *brief = clEnqueueMapBuffer(queue, it, CL_TRUE, CL_MAP_WRITE, 0, 4000, 0, NULL, NULL, NULL);
    CHECK(clEnqueueUnmapMemObject(queue, it, brief, 0, NULL, NULL) || clFinish(queue));
    FIX(FREE(it));
}

int main(void) {
    start();
    work();
}
