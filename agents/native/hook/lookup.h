/* Symbol lookup: the dlsym that hands out hooks, and the way to the functions behind our exports. */
#pragma once

#include "hook/hook.h"

/* dlsym without our hooks. A failure leaves nothing for the program's dlerror to find. */
word lookup_in(void *handle, const char *name);
/* A symbol of a library that is already loaded, or of what it needs. */
word lookup_loaded(const char *library, const char *name);
/* Finds and remembers the real function for an exported hook. */
word lookup_export(struct binding *binding, word caller);
/* dlclose without our hook. */
void lookup_close(void *handle);
