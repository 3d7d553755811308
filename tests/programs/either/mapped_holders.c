/* Holders in private, shared, read-only, inaccessible and file-backed pages, and in one that is unmapped. */
#include "gpu.h"
#include <sys/mman.h>

STEP block *page(int flags, int file) { return mmap(NULL, 4096, PROT_READ | PROT_WRITE, flags, file, 0); }

STEP void fill(void) {
    FILE *file = tmpfile();
    CHECK(ftruncate(fileno(file), 4096));
    block *own = page(MAP_PRIVATE | MAP_ANONYMOUS, -1), *shared = page(MAP_SHARED | MAP_ANONYMOUS, -1);
    block *sealed = page(MAP_PRIVATE | MAP_ANONYMOUS, -1), *closed = page(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    block *in_file = page(MAP_SHARED, fileno(file)), *gone = page(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    ALLOCATE(own[9]);     /* held */
    ALLOCATE(shared[9]);  /* held */
    ALLOCATE(sealed[9]);  /* held */
    ALLOCATE(closed[9]);  /* held */
    ALLOCATE(in_file[9]); /* held */
    ALLOCATE(gone[9]);    /* lost */
    FIX(FREE(gone[9]));
    CHECK(mprotect(sealed, 4096, PROT_READ) || mprotect(shared, 4096, PROT_READ) || mprotect(closed, 4096, PROT_NONE));
    munmap(gone, 4096);
}

int main(void) {
    start();
    fill();
}
