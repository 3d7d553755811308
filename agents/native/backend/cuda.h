/* The CUDA driver API. */
#pragma once

#include "hook/hook.h"
#include "scan/copier.h"

#define CUDA_DRIVER "libcuda.so.1"

const struct hook *cuda_hook(const char *name);
void cuda_forget_unloaded(void);
bool cuda_copy(const struct copy *copy);
void cuda_copies_done(void);
