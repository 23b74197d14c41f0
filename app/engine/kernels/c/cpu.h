/* What this CPU can run, and the state that its float unit must be in. */
#pragma once
#include <stdatomic.h>

#include "kernels.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

/* The name of the index-th kernel set that this CPU can run, fastest first; NULL past the last. */
EXPORT const char *potluck_kernel_set(int index);
EXPORT const char *potluck_compiler(void);
EXPORT const char *potluck_source_hash(void);
/* NULL if the name is unknown or this CPU cannot run it. */
const kernel_set *find_kernel_set(const char *name);
/* On x86, whether there is AVX-512 VBMI. Known once a kernel set has been found. */
extern atomic_int has_byte_permutes;

/* Rounds to nearest and keeps subnormals, whatever another library set. Returns the former state. */
uint64_t enter_float_state(void);
void leave_float_state(uint64_t former);
