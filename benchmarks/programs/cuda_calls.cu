// For each line `launch COUNT` or `pair COUNT`, prints the time of a kernel launch, or of a cudaMallocAsync and
// its free, ten frames down.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static cudaStream_t stream;

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

__global__ void increment(int *counter) { ++*counter; }

static __attribute__((noinline)) int work(int frames, bool launch, int count, int *counter) {
    if (frames > 1) {
        volatile int result = work(frames - 1, launch, count, counter);
        return result;
    }
    for (int i = 0; i < count; i++) {
        if (launch) {
            increment<<<1, 1, 0, stream>>>(counter);
        } else {
            void *block;
            check(cudaMallocAsync(&block, 4096, stream));
            check(cudaFreeAsync(block, stream));
        }
    }
    return 0;
}

int main() {
    int *counter, count;
    char what[16];
    check(cudaStreamCreate(&stream));
    // While this is live, the pool keeps its memory over each synchronization.
    check(cudaMallocAsync(&counter, sizeof *counter, stream));
    while (scanf("%15s %d", what, &count) == 2) {
        auto start = std::chrono::steady_clock::now();
        work(10, strcmp(what, "launch") == 0, count, counter);
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        check(cudaStreamSynchronize(stream));
        printf("{\"seconds\": %g}\n", taken.count() / count);
        fflush(stdout);
    }
    check(cudaFreeAsync(counter, stream));
    check(cudaStreamDestroy(stream));
}
