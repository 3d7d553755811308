/* Shared virtual memory that holds a buffer, that is freed by a queued command, and that is dropped. */
#include "gpu.h"

cl_mem *table;

STEP void work(void) {
    void *it;
    ALLOCATE_POINTER(table); /* held */
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, table, 4000, 0, NULL, NULL));
    ALLOCATE(table[3]); /* held */
    CHECK(clEnqueueSVMUnmap(queue, table, 0, NULL, NULL));
    ALLOCATE_POINTER(it);
    CHECK(clEnqueueSVMFree(queue, 1, &it, NULL, NULL, 0, NULL, NULL) || clFinish(queue));
    ALLOCATE_POINTER(it); /* lost */
    FIX(FREE_POINTER(it));
}

int main(void) {
    start();
    work();
}
