/* A buffer over the program's memory is forgotten and the memory freed. Another leads to a holder. */
#include "gpu.h"

cl_mem kept;

STEP void work(void) {
    cl_mem *holder = calloc(64, sizeof *holder);
    kept = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 256, holder + 8, NULL); /* held */
    ALLOCATE(holder[1]);                                                        /* held */
    void *large = calloc(64, 1 << 20);
    cl_mem forgotten = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64 << 20, large, NULL); /* lost */
    cl_mem other;
    ALLOCATE(other); /* lost */
    FIX(FREE(forgotten), FREE(other));
    free(large);
}

int main(void) {
    start();
    work();
}
