// A CUDA program with a leak: it drops three buffers, keeps one in a global, and frees the rest.
// Compile with -DFIXED for its corrected twin.
#include <cstdio>
#include <cstdlib>

constexpr int COUNT = 256 * 1024, BYTES = COUNT * sizeof(float);

float *weights;

__global__ void fill(float *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

__global__ void scale(float *out, const float *weights, float by) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = weights[i] * by;
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    exit(1);
}

static float process_batch(float by) {
    float *result, first;
    check(cudaMalloc(&result, BYTES)); /* definite */
    scale<<<COUNT / 256, 256>>>(result, weights, by);
    check(cudaMemcpy(&first, result, sizeof first, cudaMemcpyDeviceToHost));
#ifdef FIXED
    check(cudaFree(result));
#endif
    return first;
}

int main() {
    float *scratch;
    check(cudaMalloc(&weights, BYTES)); /* reachable */
    fill<<<COUNT / 256, 256>>>(weights);
    check(cudaMalloc(&scratch, 4 * BYTES));
    for (int batch = 1; batch <= 3; batch++) printf("batch %d: %g\n", batch, process_batch(batch));
    check(cudaFree(scratch));
}
