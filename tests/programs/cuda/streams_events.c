/* A stream and an event for each call. */
#include "gpu.h"

cudaStream_t kept;

STEP void timed(void) {
    cudaStream_t stream;
    cudaEvent_t event;
    CHECK(cudaStreamCreate(&stream)); /* lost 10 */
    CHECK(cudaEventCreate(&event));   /* lost 10 */
    CHECK(cudaEventRecord(event, stream) || cudaEventSynchronize(event));
    FIX(cudaEventDestroy(event), cudaStreamDestroy(stream));
}

int main(void) {
    CHECK(cudaStreamCreateWithPriority(&kept, cudaStreamNonBlocking, 0)); /* held */
    for (int i = 0; i < 10; i++) timed();
}
