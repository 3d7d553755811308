/* A cuBLAS handle for each call. Another is kept to the end on purpose. */
#include "gpu.h"
#include <cublas_v2.h>

cublasHandle_t kept;

STEP void multiply(void) {
    cublasHandle_t handle;
    CHECK(cublasCreate(&handle)); /* lost many */
    FIX(cublasDestroy(handle));
}

int main(void) {
    CHECK(cublasCreate(&kept)); /* held many */
    for (int i = 0; i < 3; i++) multiply();
}
