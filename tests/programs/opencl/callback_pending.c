/* Only callbacks that have not fired know these blocks: as user data, and through it. */
#include "gpu.h"

cl_event gate;
cl_mem owner;

static void CL_CALLBACK on_event(cl_event event, cl_int status, void *buffer) { (void)event, (void)status, FREE(buffer); }
static void CL_CALLBACK on_destroy(cl_mem dying, void *holder) { (void)dying, FREE(((cl_mem *)holder)[4]); }

STEP void arrange(void) {
    cl_mem it, *holder = calloc(8, sizeof *holder);
    gate = clCreateUserEvent(context, NULL);
    ALLOCATE(owner);     /* held */
    ALLOCATE(it);        /* held */
    ALLOCATE(holder[4]); /* held */
    CHECK(clSetEventCallback(gate, CL_COMPLETE, on_event, it));
    CHECK(clSetMemObjectDestructorCallback(owner, on_destroy, holder));
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) {
    start();
    arrange();
}
