/* Creates and releases OpenCL buffers, with a thousand live at a time. Usage: many_pairs PAIRS */
#include "opencl.h"

enum { LIVE = 1000 };

cl_mem held[LIVE];

int main(int count, char **arguments) {
    CHECK(count != 2);
    start_opencl();
    for (long i = 0, pairs = atol(arguments[1]); i < pairs; i++) {
        cl_mem *place = &held[random_word() % LIVE];
        CHECK(*place && clReleaseMemObject(*place));
        *place = new_buffer(4096);
    }
    for (int i = 0; i < LIVE; i++) CHECK(held[i] && clReleaseMemObject(held[i]));
    return clReleaseContext(context);
}
