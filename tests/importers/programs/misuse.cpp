// Misuses the heap in the way that its argument names.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

struct Node {
    Node *next;
    char text[40];
};

static int *make(size_t count) { return static_cast<int *>(malloc(count * sizeof(int))); }

static void drop(void *block) { free(block); }

static void lose() {
    make(25);
    new Node{new Node{}};
}

// Overwrites the stale pointers that would keep the blocks reachable.
static void scrub() {
    char room[4096];
    memset(room, 0, sizeof room);
}

static int peek(const int *values, const char *why) { return values[why[0] == 'o' ? 4 : 0]; }

int main(int, char **argv) {
    const std::string mode = argv[1];
    int *block = make(4);
    if (mode == "leak") lose();
    if (mode == "double-free") drop(block);
    if (mode == "invalid-free") drop(block + 1);
    if (mode == "mismatched-free") drop(new int);
    if (mode == "overflow") peek(block, "overflow");
    if (mode == "crash") peek(nullptr, "a (null) pointer, at x.c:1");
    if (mode == "too-big") make(size_t{1} << 50);
    drop(block);
    if (mode == "use-after-free") peek(block, "freed");
    scrub();
}
