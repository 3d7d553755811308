/* A retain that nothing matches keeps a released buffer alive. */
#include "gpu.h"

STEP void borrow(cl_mem buffer) {
    CHECK(clRetainMemObject(buffer));
    FIX(FREE(buffer));
}

STEP void work(void) {
    cl_mem buffer;
    ALLOCATE(buffer); /* lost */
    borrow(buffer);
    FREE(buffer);
}

int main(void) {
    start();
    work();
}
