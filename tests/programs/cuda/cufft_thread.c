/* A cuFFT plan outlives the thread that made it. A plan is a small number and cuFFT keeps a table of them, so
 * its memory is always within reach. */
#include "gpu.h"
#include <cufft.h>

static void *transform(void *unused) {
    cufftHandle plan;
    CHECK(cufftPlan1d(&plan, 100003, CUFFT_C2C, 1)); /* lost many */
    FIX(cufftDestroy(plan));
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, transform, NULL);
    pthread_join(thread, NULL);
}
