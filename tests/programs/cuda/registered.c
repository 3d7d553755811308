/* Memory is never unregistered. A static array and a member of a live structure still can be. */
#include "gpu.h"
#include <sys/mman.h>

char array[1 << 16];
struct {
    char header[8192], data[8192];
} *whole;

STEP void work(void) {
    whole = malloc(sizeof *whole);
    char *dropped = malloc(1 << 16);
    CHECK(cudaHostRegister(array, sizeof array, 0));             /* held */
    CHECK(cudaHostRegister(whole->data, sizeof whole->data, 0)); /* held */
    CHECK(cudaHostRegister(dropped + 8192, 8192, 0));            /* lost */
    FIX(cudaHostUnregister(dropped + 8192));
}

int main(void) { work(); }
