/* One block is on its way through a pipe, and another's holder is known only to an epoll set. */
#include "gpu.h"
#include <sys/epoll.h>

STEP void hand_over(void) {
    int ends[2];
    block it, *holder = calloc(8, sizeof *holder);
    CHECK(pipe(ends));
    ALLOCATE(it); /* held */
    CHECK(write(ends[1], &it, sizeof it) != sizeof it);
    ALLOCATE(holder[4]); /* held */
    CHECK(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, {.ptr = holder}}));
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) {
    start();
    hand_over();
}
