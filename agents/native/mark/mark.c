/* Follows the graph's edges. */
#include "graph.h"

#include <stdlib.h>
#include <string.h>

bool graph_make_room(struct graph *graph, void *array, size_t item_bytes, size_t count, size_t *room) {
    if (count < *room) return true;
    size_t larger = *room ? *room * 2 : 4096;
    void *items;
    memcpy(&items, array, sizeof items);
    if (larger > UINT32_MAX || !(items = realloc(items, larger * item_bytes))) {
        graph->exhausted = true;
        return false;
    }
    memcpy(array, &items, sizeof items);
    *room = larger;
    return true;
}

void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to) {
    uint32_t head = graph->heads[from];
    if (from == (to & ~INTERIOR) || (head && graph->edges[head].to == to)) return;
    if (!graph_make_room(graph, &graph->edges, sizeof *graph->edges, graph->edge_count, &graph->edge_room))
        return;
    graph->edges[graph->edge_count] = (struct edge){to, head};
    graph->heads[from] = (uint32_t)graph->edge_count++;
}

bool graph_link(struct graph *graph, const uint32_t *from, const uint32_t *to, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (from[i] < graph->node_count && (to[i] & ~INTERIOR) < graph->node_count)
            graph_add_edge(graph, from[i], to[i]);
    return !graph->exhausted;
}

/* Each node is pushed at most once. The seed is marked already. */
static void spread(const struct graph *graph, uint8_t *marks, uint32_t *stack, uint32_t seed, uint8_t value,
                   bool interior) {
    size_t depth = 0;
    for (stack[depth++] = seed; depth;) {
        for (uint32_t i = graph->heads[stack[--depth]]; i; i = graph->edges[i].next) {
            uint32_t to = graph->edges[i].to, node = to & ~INTERIOR;
            if ((to & INTERIOR && !interior) || marks[node]) continue;
            stack[depth++] = node;
            marks[node] = value;
        }
    }
}

bool graph_mark(struct graph *graph, uint8_t *marks, const uint32_t *seeds, size_t seed_count, uint8_t value,
                bool interior) {
    uint32_t *stack = malloc(graph->node_count * sizeof *stack);
    for (size_t i = 0; stack && i < seed_count; i++) {
        if (seeds[i] >= graph->node_count) continue;
        if (!marks[seeds[i]]) marks[seeds[i]] = value;
        spread(graph, marks, stack, seeds[i], value, interior);
    }
    bool done = stack;
    free(stack);
    return done;
}

/* A first pass finds the candidates. Only a later one can lead to an earlier, so the second goes backwards.
 */
bool graph_find_leaders(struct graph *graph, uint8_t *marks, const uint32_t *nodes, size_t count,
                        uint8_t leader, uint8_t follower) {
    uint32_t *stack = malloc(graph->node_count * sizeof *stack);
    uint8_t *trial = malloc(graph->node_count);
    bool done = stack && trial;
    if (done) memcpy(trial, marks, graph->node_count);
    for (size_t i = 0; done && i < count; i++) {
        if (nodes[i] >= graph->node_count || trial[nodes[i]]) continue;
        trial[nodes[i]] = leader;
        spread(graph, trial, stack, nodes[i], follower, true);
    }
    for (size_t i = count; done && i--;) {
        if (nodes[i] >= graph->node_count || trial[nodes[i]] != leader || marks[nodes[i]]) continue;
        marks[nodes[i]] = leader;
        spread(graph, marks, stack, nodes[i], follower, true);
    }
    free(trial);
    free(stack);
    return done;
}
