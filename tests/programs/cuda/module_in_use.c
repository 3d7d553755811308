/* A module is known only through its function, which the program can still launch. Another is dropped. */
#include "gpu.h"
#include <cuda.h>

static const char source[] = ".version 7.0\n.target sm_75\n.address_size 64\n.entry nothing() { ret; }";
CUfunction function;

STEP void load(void) {
    CUmodule module;
    CHECK(cuModuleLoadData(&module, source)); /* lost */
    CHECK(cuModuleGetFunction(&function, module, "nothing"));
    FIX(cuModuleUnload(module));
    CHECK(cuModuleLoadData(&module, source)); /* held */
    CHECK(cuModuleGetFunction(&function, module, "nothing"));
}

int main(void) {
    start();
    load();
}
