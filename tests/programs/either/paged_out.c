/* The holder is a shared file whose page is no longer mapped in. */
#include "gpu.h"
#include <sys/mman.h>

char path[] = "/tmp/holder-XXXXXX";

static void remove_file(void) { unlink(path); }

STEP void fill(void) {
    int file = mkstemp(path);
    CHECK(ftruncate(file, 1 << 20));
    block *table = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), local;
    ALLOCATE(table[9999]); /* held */
    ALLOCATE(local);       /* lost */
    FIX(FREE(local));
    madvise(table, 1 << 20, MADV_DONTNEED);
}

int main(void) {
    start();
    fill();
    atexit(remove_file);
}
