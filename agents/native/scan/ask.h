/* Asks `leakledger run` to scan this process. */
#pragma once

#include "hook/hook.h"

/* Waits until the scan is over, `run` has died or the deadline has passed. The stack above `call` is live. */
void ask_for_scan(const struct call *call, enum occasion occasion, word context);
/* For a process that cannot write to the run's folder. Safe in a child of vfork. */
void ask_to_note_unreached(void);
/* Reads the deadline while the environment is still as `run` made it. */
void ask_prepare(void);
