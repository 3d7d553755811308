/* Marks the memory that drivers allocate for themselves.
 *
 * A driver keeps copies of every live handle. Unless the scan can leave those out, nothing is ever lost. */
#pragma once

#include "base.h"

/* False if a tag could outlive its block, because we do not see every free. */
bool tags_start(void);
/* What a driver's import of `symbol` should point to, or 0. `library` is the driver's handle. */
word tags_replacement(const char *symbol, void *library);
/* While the sum is above zero, new blocks are tagged as lent. */
void tags_lend(int change);
/* Whether a heap block that a driver allocated, and has not freed, starts at the address. */
bool tags_in_use(word address);
