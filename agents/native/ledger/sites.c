#include "ledger/sites.h"

#include "ledger/index.h"

#include <stdio.h>
#include <string.h>

static struct index sites;

uint32_t module_intern(const char *path, const uint8_t *build_id, size_t build_id_bytes) {
    if (!ledger_lock()) return 0;
    struct module *module;
    if (build_id_bytes > sizeof module->build_id) build_id_bytes = 0;
    uint32_t number = 1;
    for (; (module = ledger_record(TABLE_MODULES, number)); number++)
        if (module->build_id_bytes == build_id_bytes &&
            memcmp(module->build_id, build_id, build_id_bytes) == 0 &&
            strncmp(module->path, path, sizeof module->path - 1) == 0)
            break;
    if (!module && (number = ledger_reserve(TABLE_MODULES))) {
        module = ledger_record(TABLE_MODULES, number);
        module->build_id_bytes = (uint32_t)build_id_bytes;
        memcpy(module->build_id, build_id, build_id_bytes);
        snprintf(module->path, sizeof module->path, "%s", path);
        ledger_commit(TABLE_MODULES);
    }
    ledger_unlock();
    return number;
}

static bool is_site(uint32_t number, const void *key) {
    const struct origin *origin = key;
    const struct site *site = ledger_record(TABLE_SITES, number);
    return site->depth == origin->depth && site->space == origin->space &&
           memcmp(site->frames, origin->frames, origin->depth * sizeof *site->frames) == 0 &&
           strncmp(site->call, origin->call, sizeof site->call - 1) == 0;
}

uint32_t site_intern(const struct origin *origin) {
    uint32_t hash = (uint32_t)(mix(origin->hash + (word)origin->call + origin->space) >> 32);
    const struct index_slot *slot = index_find(&sites, hash, is_site, origin);
    if (slot) return slot->number;
    uint32_t number = index_make_room(&sites) ? ledger_reserve(TABLE_SITES) : 0;
    if (!number) return 0;
    struct site *site = ledger_record(TABLE_SITES, number);
    site->space = origin->space;
    site->depth = origin->depth;
    memcpy(site->frames, origin->frames, origin->depth * sizeof *site->frames);
    memcpy(site->call, origin->call, strnlen(origin->call, sizeof site->call - 1));
    ledger_commit(TABLE_SITES);
    index_add(&sites, hash, number);
    return number;
}

/* Moves a block's bytes into or out of a site, and returns how many. A handle has none. */
static uint64_t move(struct header *header, struct site *site, const struct block *block, bool in) {
    uint32_t space = site->space;
    if (space == SPACE_HANDLE || space >= SPACES) return 0;
    struct space_total *total = &header->spaces[space];
    if (site->peak_number != total->peak_number) {
        site->bytes_at_peak = site->live_bytes;
        site->peak_number = total->peak_number;
    }
    uint64_t change = in ? block->size : -block->size;
    site->live_bytes += change;
    total->live_bytes += change;
    if (site->live_bytes > site->peak_bytes) site->peak_bytes = site->live_bytes;
    if (total->live_bytes > total->peak_bytes) {
        total->peak_bytes = total->live_bytes;
        total->peak_number++;
    }
    return block->size;
}

void site_allocated(struct header *header, const struct block *block) {
    struct site *site = ledger_record(TABLE_SITES, block->site);
    if (!site) return;
    site->allocations++;
    site->allocated_bytes += move(header, site, block, true);
}

void site_freed(struct header *header, const struct block *block, uint64_t time, bool undo) {
    struct site *site = ledger_record(TABLE_SITES, block->site);
    if (!site) return;
    uint64_t lifetime = time > block->born ? time - block->born : 0;
    int bucket = 0;
    for (uint64_t bound = MILLISECOND / 100; bucket < LIFETIME_BUCKETS - 1 && lifetime > bound; bound *= 10)
        bucket++;
    uint64_t step = undo ? UINT64_MAX : 1;
    site->frees += step;
    site->lifetimes[bucket] += step;
    move(header, site, block, undo);
}

void site_orphaned(struct header *header, const struct block *block) {
    struct site *site = ledger_record(TABLE_SITES, block->site);
    if (site) move(header, site, block, false);
}

void sites_abandon(void) { sites = (struct index){0}; }
