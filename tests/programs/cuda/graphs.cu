/* A captured graph is the only user of a block. Other graphs are dropped, and one's allocation is never freed. */
#include "gpu.h"

cudaGraphExec_t kept;
cudaStream_t stream;

__global__ void touch(char *p) { p[0] = 1; }

STEP void capture_kept(void) {
    char *it, *scratch;
    cudaGraph_t graph;
    ALLOCATE(it); /* held */
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&scratch, 1000, stream));
    touch<<<1, 1, 0, stream>>>(it);
    touch<<<1, 1, 0, stream>>>(scratch);
    CHECK(cudaFreeAsync(scratch, stream) || cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&kept, graph, 0)); /* held */
    CHECK(cudaGraphDestroy(graph) || cudaGraphLaunch(kept, stream) || cudaStreamSynchronize(stream));
}

STEP void allocate_in_node(void) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t node;
    cudaMemAllocNodeParams allocation = {};
    allocation.poolProps.allocType = cudaMemAllocationTypePinned;
    allocation.poolProps.location.type = cudaMemLocationTypeDevice;
    allocation.bytesize = 1000;
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddMemAllocNode(&node, graph, NULL, 0, &allocation)); /* undecided */
    CHECK(cudaGraphInstantiate(&executable, graph, 0) || cudaGraphLaunch(executable, stream));
    FIX(CHECK(cudaFreeAsync(allocation.dptr, stream)));
    CHECK(cudaStreamSynchronize(stream) || cudaGraphExecDestroy(executable) || cudaGraphDestroy(graph));
}

STEP void drop_graphs(void) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaGraphCreate(&graph, 0));                  /* lost */
    CHECK(cudaGraphInstantiate(&executable, graph, 0)); /* lost */
    FIX(cudaGraphExecDestroy(executable), cudaGraphDestroy(graph));
}

int main() {
    CHECK(cudaStreamCreate(&stream)); /* held */
    capture_kept();
    allocate_in_node();
    drop_graphs();
}
