/* Included ahead of every source. From glibc 2.38 on, _GNU_SOURCE redirects strtol, sscanf and their
 * relatives to __isoc23_ functions, which older glibcs lack. The switch was renamed in 2.40. */
#pragma once

#include <features.h>

#undef __GLIBC_USE_C2X_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C23_STRTOL 0
