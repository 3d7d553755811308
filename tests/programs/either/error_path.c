/* An early return skips the free. */
#include "gpu.h"

STEP int load(int fail) {
    block staging;
    int header = fail;
    ALLOCATE(staging); /* lost */
    WRITE(staging, &header, sizeof header);
    READ(staging, &header, sizeof header);
    if (header) {
        FIX(FREE(staging));
        return 1;
    }
    FREE(staging);
    return 0;
}

int main(void) {
    start();
    return load(0) + load(1) != 1;
}
