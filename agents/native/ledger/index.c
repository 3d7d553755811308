#include "ledger/index.h"

enum { FIRST_SLOTS = 1024 };

bool index_make_room(struct index *index) {
    size_t size = index->slots ? (size_t)index->mask + 1 : 0;
    if (index->used < size / 2) return true;
    size_t larger = size ? size * 2 : FIRST_SLOTS;
    struct index grown = {map_pages(larger * sizeof *grown.slots), (uint32_t)(larger - 1), 0};
    if (!grown.slots) return false;
    for (size_t i = 0; i < size; i++)
        if (index->slots[i].number) index_add(&grown, index->slots[i].hash, index->slots[i].number);
    if (size) munmap(index->slots, size * sizeof *index->slots);
    *index = grown;
    return true;
}

void index_add(struct index *index, uint32_t hash, uint32_t number) {
    uint32_t i = hash & index->mask;
    while (index->slots[i].number) i = (i + 1) & index->mask;
    index->slots[i] = (struct index_slot){hash, number};
    index->used++;
}

/* Later slots of the same run move back, so the index needs no tombstones and does not age. */
void index_remove(struct index *index, struct index_slot *slot) {
    uint32_t hole = (uint32_t)(slot - index->slots);
    for (uint32_t i = (hole + 1) & index->mask; index->slots[i].number; i = (i + 1) & index->mask) {
        if (((i - index->slots[i].hash) & index->mask) >= ((i - hole) & index->mask)) {
            index->slots[hole] = index->slots[i];
            hole = i;
        }
    }
    index->slots[hole] = (struct index_slot){0};
    index->used--;
}
