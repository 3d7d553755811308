/* Blocks are dropped after a kernel and a copy have used them. */
#include "gpu.h"

__global__ void touch(char *p) { p[0] = 1; }

STEP void use(void) {
    char *it, result[8];
    ALLOCATE(it); /* lost 3 */
    touch<<<1, 1>>>(it);
    READ(it, result, sizeof result);
    FIX(FREE(it));
}

int main() {
    for (int i = 0; i < 3; i++) use();
}
