/* The only handle is on its way through a pair of sockets. */
#include "gpu.h"
#include <sys/socket.h>

STEP void work(void) {
    int ends[2];
    block it;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    ALLOCATE(it); /* held */
    CHECK(write(ends[0], "x", 1) != 1 || write(ends[0], &it, sizeof it) != sizeof it || close(ends[0]));
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) {
    start();
    work();
}
