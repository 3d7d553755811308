/* Gets control at the start of exit, before destructors and interpreters tear down what held the blocks. */
#pragma once

#include "hook/hook.h"

/* At load. */
void exit_prepare(void);
/* After each allocation. */
void exit_watch(void);
/* Has the process scanned, as if it called exit here. */
void exit_scan_now(void);
/* Scans a context that is about to be destroyed. */
void exit_scan_context(const struct call *call, word context);
void exit_abandon(void);
/* The program goes on after that scan, as when it has finalized a Python that it embeds. */
void exit_was_not_one(void);
