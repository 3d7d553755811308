/* A process opens another's memory and event, and closes neither. */
#include "gpu.h"
#include <sys/wait.h>

struct handles {
    cudaIpcMemHandle_t memory;
    cudaIpcEventHandle_t event;
};

STEP void import(int from) {
    struct handles handles;
    void *memory;
    cudaEvent_t event;
    CHECK(read(from, &handles, sizeof handles) != sizeof handles);
    CHECK(cudaIpcOpenMemHandle(&memory, handles.memory, cudaIpcMemLazyEnablePeerAccess)); /* lost */
    CHECK(cudaIpcOpenEventHandle(&event, handles.event));                                 /* lost */
    FIX(cudaIpcCloseMemHandle(memory), cudaEventDestroy(event));
}

int main(void) {
    int ends[2], status;
    CHECK(pipe(ends));
    if (fork() == 0) {
        import(ends[0]);
        return 0;
    }
    struct handles handles;
    block memory;
    cudaEvent_t event;
    ALLOCATE(memory);
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventInterprocess));
    CHECK(cudaIpcGetMemHandle(&handles.memory, memory) || cudaIpcGetEventHandle(&handles.event, event));
    CHECK(write(ends[1], &handles, sizeof handles) != sizeof handles || wait(&status) < 0 || status);
    FREE(memory);
    cudaEventDestroy(event);
}
