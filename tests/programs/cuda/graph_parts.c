/* A child graph goes with the parent that it was moved to. Another graph is known only through a node. */
#include "gpu.h"
#include <cuda.h>

CUgraphNode kept;

STEP void move_child(void) {
    CUgraph parent, child;
    CUgraphNode node;
    CHECK(cuGraphCreate(&parent, 0) || cuGraphCreate(&child, 0));
    CUgraphNodeParams moved = {CU_GRAPH_NODE_TYPE_GRAPH, .graph = {child, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE}};
    CHECK(cuGraphAddNode(&node, parent, NULL, NULL, 0, &moved) || cuGraphDestroy(parent));
}

STEP void keep_node(void) {
    CUgraph graph;
    CUevent event;
    CHECK(cuGraphCreate(&graph, 0)); /* held */
    CHECK(cuEventCreate(&event, 0)); /* undecided */
    CHECK(cuGraphAddEventRecordNode(&kept, graph, NULL, 0, event));
    FIX(cuEventDestroy(event));
}

int main(void) {
    start();
    keep_node();
    move_child();
}
