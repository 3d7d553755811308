/* Which loaded libraries are drivers. */
#pragma once

#include "base.h"

bool is_driver(word address);
/* Takes the library at an address for a driver, and tags what it allocates from now on. */
void drivers_adopt(word address);
/* Adopts the newly loaded libraries that are drivers by name. */
void drivers_refresh(void);
void drivers_forget_unloaded(void);
/* Records a GPU runtime that is loaded and that no hook covers. */
void drivers_check_coverage(void);
