/* Threads that share out numbered tasks. The caller works too, and waits only for tasks that were
   begun, so a helper that the system has set aside delays nobody. */
#pragma once
#include "cpu.h"

typedef struct pool pool;
/* `thread` is 0 for the caller, and below the pool's size for a helper. */
typedef void (*task)(const void *job, int index, int thread);

pool *pool_start(int threads, int background);
void pool_stop(pool *p);
void pool_run(pool *p, task work, const void *job, int count);

/* For the rest of its life, the calling thread yields to the PC's owner. */
EXPORT void potluck_lower_priority(void);
