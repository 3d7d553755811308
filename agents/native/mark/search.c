/* Finds pointers in memory: aligned, packed, tagged in their top bits, or held as CPython integers. */
#include "graph.h"

#include <emmintrin.h>
#include <stdlib.h>
#include <string.h>

enum {
    HAS_CHUNKS = 1,
    HAS_BLOCKS = 2,
    WATCHED = 4,
    PAGES = 1 << (REGION_SHIFT - PAGE_SHIFT),
    DIGIT_BITS = 30,
    LARGE_CHUNK = 1000
};
#define REGIONS ((size_t)1 << (ADDRESS_BITS - REGION_SHIFT))
/* A handle may carry flags in its low bits. */
#define TAG_BITS 7
/* Headers, cookies and alignment put a pointer a little way into its chunk. Further in, it is often stale. */
#define DEEP 4096
#define LOW_ADDRESSES (UINT64_C(1) << 40)
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)

/* How many of starts[low:high] are at most `address`, plus `low`. */
static inline size_t count_up_to(const uint64_t *starts, size_t low, size_t high, uint64_t address) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (starts[middle] <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

static uint32_t *index_region(struct graph *graph, size_t region) {
    const struct layer *chunks = &graph->layers[0];
    uint32_t *pages = graph->chunk_pages[region] = malloc((PAGES + 1) * sizeof *pages);
    uint64_t address = (uint64_t)region << REGION_SHIFT;
    size_t count = address ? count_up_to(chunks->starts, 0, chunks->count, address - 1) : 0;
    for (size_t page = 0; pages && page <= PAGES; page++, address += 1 << PAGE_SHIFT) {
        while (count < chunks->count && chunks->starts[count] < address) count++;
        pages[page] = (uint32_t)count;
    }
    return pages;
}

/* A pointer just past a chunk's end keeps it, and so does one just before its start, as for a 1-based array.
 */
static void reach_chunk(struct graph *graph, const struct span *span, uint64_t address, bool exact) {
    const struct layer *chunks = &graph->layers[0];
    size_t region = address >> REGION_SHIFT, page = (address >> PAGE_SHIFT) % PAGES;
    const uint32_t *pages =
        graph->chunk_pages[region] ? graph->chunk_pages[region] : index_region(graph, region);
    if (!pages) {
        graph->exhausted = true;
        return;
    }
    size_t next = count_up_to(chunks->starts, pages[page], pages[page + 1], address);
    bool allocator = span->source == SOURCE_ALLOCATOR;
    if (next && (exact ? address == chunks->starts[next - 1]
                       : address + (allocator ? 9 : 0) <= chunks->ends[next - 1]))
        graph_add_edge(graph, span->node,
                       (uint32_t)(chunks->first_node + next - 1) |
                           (address - chunks->starts[next - 1] > DEEP ? INTERIOR : 0));
    if (!exact && !allocator && next < chunks->count && chunks->starts[next] - address <= 8)
        graph_add_edge(graph, span->node, (uint32_t)(chunks->first_node + next));
}

/* Where one block ends and the next begins, the pointer is taken to be the next one's. */
static void reach_blocks(struct graph *graph, const struct span *span, uint64_t address, bool exact) {
    for (const struct layer *layer = graph->layers + 1; layer < graph->layers + graph->layer_count; layer++) {
        size_t next = count_up_to(layer->starts, 0, layer->count, address);
        if (!next) continue;
        uint64_t start = layer->starts[next - 1], end = layer->ends[next - 1];
        uint32_t node = (uint32_t)(layer->first_node + next - 1);
        if (span->source == SOURCE_LENT && start == end) continue;
        if (address == start) graph_add_edge(graph, span->node, node);
        else if (!exact && (address <= end || address - start <= TAG_BITS))
            graph_add_edge(graph, span->node, node | INTERIOR);
    }
}

static inline void reach(struct graph *graph, const struct span *span, uint64_t address, bool exact) {
    uint8_t has = graph->regions[address >> REGION_SHIFT];
    bool driver = span->source == SOURCE_DRIVER;
    if (has & HAS_CHUNKS) reach_chunk(graph, span, address, exact || driver);
    if (has & HAS_BLOCKS && !driver) reach_blocks(graph, span, address, exact);
    if (has & WATCHED && (driver || span->source == SOURCE_LENT) && !exact &&
        graph_make_room(graph, &graph->noted, sizeof *graph->noted, graph->noted_count, &graph->noted_room))
        graph->noted[graph->noted_count++] = address;
}

static inline uint64_t word_at(const uint8_t *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* An int's digits follow a reference count, a type and their number, which from 3.12 on is shifted by 3. A
 * freed one has a link in place of its count. */
static inline bool is_python_int(const uint8_t *digits, uint64_t count) {
    uint64_t length = word_at(digits - 8), references = word_at(digits - 24);
    return (length == count || length == count << 3) && references &&
           !(references >> 32 && references >> ADDRESS_BITS == 0);
}

/* One digit is enough for the heap of an interpreter that is not position-independent. Garbage follows it. */
static inline void reach_python_int(struct graph *graph, const struct span *span, const uint8_t *digits,
                                    uint64_t value) {
    uint64_t low = value & UINT32_MAX, high = value >> 32;
    if (low >> DIGIT_BITS) return;
    if (high && high <= ADDRESS_MASK >> DIGIT_BITS && is_python_int(digits, 2))
        reach(graph, span, low | high << DIGIT_BITS, false);
    else if (high && graph->regions[low >> REGION_SHIFT] && is_python_int(digits, 1))
        reach(graph, span, low, false);
}

static void search_aligned(struct graph *graph, const struct span *span, const uint8_t *at,
                           const uint8_t *end) {
    const bool python = graph->python && span->source == SOURCE_PROGRAM;
    for (; at < end; at += 8) {
        uint64_t value = word_at(at);
        if (graph->coarse[(value & ADDRESS_MASK) >> COARSE_SHIFT] && value)
            reach(graph, span, value & ADDRESS_MASK, value > ADDRESS_MASK);
        if (python && value >> 32) reach_python_int(graph, span, at, value);
    }
}

/* An address has two zero bytes on top, and something in the four below them. That rules out most positions.
 * Any few small numbers in a row look like a low address, so those have to match a start exactly. */
static void search_packed(struct graph *graph, const struct span *span, const uint8_t *at,
                          const uint8_t *end) {
    for (; at < end; at += 16) {
        const __m128i zero = _mm_setzero_si128();
        uint32_t zeros =
            (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)at), zero)) |
            (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadl_epi64((const __m128i *)(at + 16)), zero))
                << 16;
        uint32_t pairs = zeros & zeros >> 1;
        for (uint32_t places = pairs >> 6 & ~(pairs >> 2 & pairs >> 4) & 0xfefe; places;
             places &= places - 1) {
            const uint8_t *place = at + __builtin_ctz(places);
            uint64_t value = word_at(place);
            if (place < end && value <= ADDRESS_MASK) reach(graph, span, value, value < LOW_ADDRESSES);
        }
    }
}

/* malloc links a large free chunk to itself in its third and fourth words, and leaves them there. They point
 * at its header, which is also the last word of the chunk before. */
static void erase_size_links(const struct span *span, uint8_t *chunk) {
    uint64_t header = span->start - 16, size = span->end - span->start;
    if (size < 32) return;
    bool third = word_at(chunk + 16) == header, fourth = word_at(chunk + 24) == header;
    if (third && (fourth || size >= LARGE_CHUNK)) memset(chunk + 16, 0, 8);
    if (fourth && (third || size >= LARGE_CHUNK)) memset(chunk + 24, 0, 8);
}

bool graph_search(struct graph *graph, uint8_t *buffer, uint64_t base, size_t bytes, const struct span *spans,
                  size_t span_count) {
    buffer += MARGIN;
    for (const struct span *span = spans; span < spans + span_count; span++) {
        if (span->end <= base || span->start >= base + bytes || span->node >= graph->node_count) continue;
        const uint8_t *start = buffer + (span->start > base ? span->start - base : 0);
        const uint8_t *end = buffer + (span->end - base < bytes ? span->end - base : bytes);
        if (span->start >= base && span->node - graph->layers[0].first_node < graph->layers[0].count)
            erase_size_links(span, buffer + (span->start - base));
        search_aligned(graph, span, start, end);
        /* A word that runs over the span's end is not the node's. */
        if (span->end - base <= bytes) end -= 7;
        if (span->source != SOURCE_DRIVER) search_packed(graph, span, start, end);
    }
    return !graph->exhausted;
}

static void flag_regions(struct graph *graph, uint64_t first, uint64_t last, uint8_t flag) {
    for (size_t region = first >> REGION_SHIFT; region <= last >> REGION_SHIFT && region < REGIONS;
         region++) {
        graph->regions[region] |= flag;
        graph->coarse[region >> (COARSE_SHIFT - REGION_SHIFT)] = 1;
    }
}

struct graph *graph_new(const struct layer *layers, size_t layer_count, uint32_t node_count, bool python) {
    struct graph *graph =
        layer_count && layer_count <= MAX_LAYERS && node_count < INTERIOR ? calloc(1, sizeof *graph) : NULL;
    if (!graph) return NULL;
    *graph = (struct graph){
        .layer_count = layer_count, .node_count = node_count, .python = python, .edge_count = 1};
    memcpy(graph->layers, layers, layer_count * sizeof *layers);
    graph->regions = calloc(REGIONS, 1);
    graph->chunk_pages = calloc(REGIONS, sizeof *graph->chunk_pages);
    graph->heads = calloc(node_count, sizeof *graph->heads);
    if (!graph->regions || !graph->chunk_pages || !graph->heads) {
        graph_free(graph);
        return NULL;
    }
    for (size_t i = 0; i < layer_count; i++)
        for (size_t j = 0; j < layers[i].count; j++)
            flag_regions(graph, layers[i].starts[j] < 8 ? 0 : layers[i].starts[j] - 8, layers[i].ends[j],
                         i ? HAS_BLOCKS : HAS_CHUNKS);
    return graph;
}

void graph_watch(struct graph *graph, uint64_t start, uint64_t end) {
    flag_regions(graph, start, end - 1, WATCHED);
}

size_t graph_noted(const struct graph *graph, uint64_t *noted, size_t room) {
    for (size_t i = 0; i < room && i < graph->noted_count; i++) noted[i] = graph->noted[i];
    return graph->noted_count;
}

void graph_free(struct graph *graph) {
    for (size_t region = 0; graph->regions && graph->chunk_pages && region < REGIONS; region++)
        if (graph->regions[region] & HAS_CHUNKS) free(graph->chunk_pages[region]);
    free(graph->regions);
    free(graph->chunk_pages);
    free(graph->heads);
    free(graph->edges);
    free(graph->noted);
    free(graph);
}
