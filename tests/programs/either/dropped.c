/* A local goes out of scope, once and then a thousand times. */
#include "gpu.h"

STEP void once(void) {
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
}

int main(void) {
    start();
    once();
    for (int i = 0; i < 1000; i++) {
        block each;
        ALLOCATE(each); /* lost 1000 */
        FIX(FREE(each));
    }
}
