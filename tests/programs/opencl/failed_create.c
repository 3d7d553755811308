/* Calls that fail create nothing, though PoCL returns a context beside its error. */
#include "gpu.h"

STEP void work(void) {
    cl_int error = 0;
    clCreateContextFromType(NULL, CL_DEVICE_TYPE_CUSTOM, NULL, NULL, &error);
    CHECK(!error);
    clCreateContextFromType(NULL, CL_DEVICE_TYPE_CUSTOM, NULL, NULL, NULL);
    CHECK(clCreateBuffer(context, 0, 0, NULL, &error) || error != CL_INVALID_BUFFER_SIZE);
    block it = clCreateBuffer(context, 0, 64, NULL, &error); /* lost 3 */
    CHECK(error);
    FIX(FREE(it));
}

int main(void) {
    start();
    for (int i = 0; i < 3; i++) work();
}
