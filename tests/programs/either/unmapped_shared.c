/* The only handles are in shared pages that are not mapped in, and that no path leads to. */
#define _GNU_SOURCE
#include "gpu.h"
#include <sys/mman.h>
#include <sys/shm.h>

enum { SIZE = 8 << 20, LAST = SIZE / sizeof(block) - 1 };
block *tables[4], *copy;

static block *of_file(int file) {
    CHECK(ftruncate(file, SIZE));
    block *table = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return table;
}

STEP void work(void) {
    char path[] = "/var/tmp/tableXXXXXX";
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    tables[0] = of_file(memfd_create("table", 0));
    tables[1] = of_file(mkstemp(path));
    tables[2] = mmap(NULL, 16 * SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    tables[3] = shmat(segment, NULL, 0);
    CHECK(unlink(path) || shmctl(segment, IPC_RMID, NULL));
    for (int i = 0; i < 4; i++) {
        ALLOCATE(tables[i][LAST]); /* held 4 */
        CHECK(madvise(tables[i], SIZE, MADV_DONTNEED));
    }
    int file = memfd_create("view", 0);
    block it;
    ALLOCATE(it); /* held */
    CHECK(write(file, &it, sizeof it) != sizeof it);
    copy = mmap(NULL, sizeof it, PROT_READ, MAP_PRIVATE, file, 0);
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) {
    start();
    work();
}
