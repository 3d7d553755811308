/* A callback releases one buffer by a tail call, and forgets another. */
#include "gpu.h"

volatile int fired;

static void CL_CALLBACK release(cl_mem dying, void *buffer) {
    (void)dying;
    __sync_fetch_and_add(&fired, 1);
    clReleaseMemObject(buffer);
}

static void CL_CALLBACK forget(cl_mem dying, void *buffer) {
    (void)dying, (void)buffer;
    FIX(FREE(buffer));
    __sync_fetch_and_add(&fired, 1);
}

STEP void arrange(void) {
    cl_mem owner, it;
    ALLOCATE(owner);
    ALLOCATE(it);
    CHECK(clSetMemObjectDestructorCallback(owner, release, it));
    ALLOCATE(it); /* lost */
    CHECK(clSetMemObjectDestructorCallback(owner, forget, it));
    FREE(owner);
}

int main(void) {
    start();
    arrange();
    while (fired < 2) usleep(1000);
    usleep(50000);
}
