/* A loss that looks like the solver library's is the application's undestroyed handle. */
#include "gpu.h"
#include <cusolverDn.h>

STEP void solve(void) {
    cusolverDnHandle_t handle;
    CHECK(cusolverDnCreate(&handle)); /* lost many */
    FIX(cusolverDnDestroy(handle));
}

int main(void) {
    start();
    solve();
}
