/* A static cache holds blocks until its destructor frees them. An exception skips another's free. */
#include "gpu.h"
#include <map>
#include <stdexcept>
#include <vector>

std::vector<block> never_freed;

struct Cache : std::map<int, block> {
    ~Cache() {
        for (auto &entry : *this) FREE(entry.second);
    }
};

STEP void fails() {
    block local;
    ALLOCATE(local); /* lost */
    FIX(FREE(local));
    throw std::runtime_error("bad input");
}

int main() {
    start();
    static Cache cache;
    for (int i = 0; i < 20; i++) {
        ALLOCATE(cache[i]);
        ALLOCATE(never_freed.emplace_back()); /* held 20 */
    }
    try {
        fails();
    } catch (const std::exception &) {
    }
}
