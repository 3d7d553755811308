#include "hook/next.h"

#include "stack/objects.h"

enum { HIDDEN_VERSION = 0x8000 };

extern ElfW(Dyn) _DYNAMIC[] __attribute__((visibility("hidden")));

static bool same(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

static const void *table(const struct link_map *map, ElfW(Sxword) tag) {
    return dynamic_address(map->l_ld, map->l_addr, tag);
}

/* The symbols that a hash table leads to for a name: one chain of GNU's, or all of System V's. */
static uint32_t first_candidate(const struct link_map *map, const char *name, uint32_t *end) {
    const uint32_t *gnu = table(map, DT_GNU_HASH), *system_v = table(map, DT_HASH);
    *end = system_v ? system_v[1] : 0;
    if (!gnu || !gnu[0]) return 0;
    uint32_t hash = 5381;
    for (; *name; name++) hash = hash * 33 + (uint8_t)*name;
    const uint32_t *buckets = gnu + 4 + 2 * gnu[2], *chain = buckets + gnu[0];
    uint32_t first = *end = buckets[hash % gnu[0]];
    while (first && !(chain[(*end)++ - gnu[1]] & 1)) {}
    return first;
}

word definition_in(const struct link_map *map, const char *name) {
    const ElfW(Sym) *symbols = table(map, DT_SYMTAB);
    const ElfW(Half) *versions = table(map, DT_VERSYM);
    const char *names = table(map, DT_STRTAB);
    for (uint32_t end, i = first_candidate(map, name, &end); i < end; i++) {
        bool visible = symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbols[i].st_info) != STB_LOCAL &&
                       !(versions && versions[i] & HIDDEN_VERSION);
        if (!visible || !same(names + symbols[i].st_name, name)) continue;
        word address = map->l_addr + symbols[i].st_value;
        return ELF64_ST_TYPE(symbols[i].st_info) == STT_GNU_IFUNC ? ((word (*)(void))address)() : address;
    }
    return 0;
}

/* The search ends at libc, and no object up to there can be unloaded, so it needs no lock. */
word next_definition(const char *name) {
    const struct link_map *map = _r_debug.r_map;
    while (map && map->l_ld != _DYNAMIC) map = map->l_next;
    word found = 0;
    while (map && !found && (map = map->l_next)) found = definition_in(map, name);
    return found;
}
