/* Loses a few blocks, and ends at once. */
#include "opencl.h"

int main(void) {
    start_opencl();
    for (int i = 0; i < 16; i++) new_buffer(4096);
}
