/* A list whose links are all in device memory. The host has a pointer to the end of each node. */
#include "gpu.h"

void *head, *ends[40];

STEP void work(void) {
    /* All at once, because copies on a busy GPU are slow enough for the list to count as growing. */
    for (int i = 0; i < 40; i++) ALLOCATE_POINTER(ends[i]); /* held 40 */
    for (int i = 0; i < 40; i++) {
        void *node = ends[i];
#if defined CUDA || defined HIP
        WRITE(node, &head, sizeof head);
#else
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, node, &head, sizeof head, 0, NULL, NULL));
#endif
        ends[i] = (char *)node + 4000;
        head = node;
    }
}

int main(void) {
    start();
    work();
}
