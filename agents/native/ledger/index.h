/* A hash index from keys to record numbers, in private memory. It holds no address, so it is no root. */
#pragma once

#include "base.h"

struct index_slot {
    uint32_t hash;
    uint32_t number; /* 0 in an empty slot */
};

struct index {
    struct index_slot *slots;
    uint32_t mask;
    uint32_t used;
};

/* The slot whose record `matches` the key, or NULL. */
static inline struct index_slot *index_find(const struct index *index, uint32_t hash,
                                            bool (*matches)(uint32_t number, const void *key),
                                            const void *key) {
    if (!index->slots) return NULL;
    for (uint32_t i = hash & index->mask; index->slots[i].number; i = (i + 1) & index->mask)
        if (index->slots[i].hash == hash && matches(index->slots[i].number, key)) return &index->slots[i];
    return NULL;
}

/* Call before `index_add`. False when out of memory. */
bool index_make_room(struct index *index);
void index_add(struct index *index, uint32_t hash, uint32_t number);
void index_remove(struct index *index, struct index_slot *slot);
