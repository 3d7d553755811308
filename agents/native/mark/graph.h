/* The graph of what points to what. Memory is read once, in order; only the edges are kept. */
#pragma once

#include "mark.h"

enum { ADDRESS_BITS = 47, COARSE_SHIFT = 32, REGION_SHIFT = 26, PAGE_SHIFT = 10, MAX_LAYERS = 64 };

struct edge {
    uint32_t to; /* with INTERIOR */
    uint32_t next;
};

struct graph {
    struct layer layers[MAX_LAYERS];
    size_t layer_count;
    uint32_t node_count;
    bool python;
    uint8_t coarse[1 << (ADDRESS_BITS -
                         COARSE_SHIFT)]; /* small enough to stay in cache: whether anything is there */
    uint8_t *regions;       /* for each region of the address space: whether it has chunks, and blocks */
    uint32_t **chunk_pages; /* for each region, and each page of it, how many chunks start before the page */
    uint32_t *heads;        /* each node's latest edge; edge 0 is unused */
    struct edge *edges;
    size_t edge_count, edge_room;
    uint64_t *noted;
    size_t noted_count, noted_room;
    bool exhausted;
};

/* Makes room for one more item in an array, or marks the graph exhausted. */
bool graph_make_room(struct graph *graph, void *array, size_t item_bytes, size_t count, size_t *room);
void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to);
