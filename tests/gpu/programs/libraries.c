/* A correct cuBLAS and cuFFT program. */
#include "gpu.h"
#include <cublas_v2.h>
#include <cufft.h>

int main(void) {
    for (int size = 100; size < 1000; size += 299) {
        cublasHandle_t blas;
        cufftHandle plan;
        float *data, one = 1;
        CHECK(cudaMalloc((void **)&data, 4 * size * size * sizeof *data) || cublasCreate(&blas));
        CHECK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, size, size, size, &one, data, size, data, size, &one,
                          data + size * size, size));
        CHECK(cufftPlan2d(&plan, size, size, CUFFT_C2C));
        CHECK(cufftExecC2C(plan, (cufftComplex *)data, (cufftComplex *)data, CUFFT_FORWARD));
        CHECK(cufftDestroy(plan) || cublasDestroy(blas) || cudaFree(data));
    }
}
