#include "pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#if defined(_WIN32)
#include <windows.h>
#elif defined(__APPLE__)
#include <pthread/qos.h>
#else
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

enum {
    LINGER_NS = 50000,     /* longer than Python takes between two calls; more would rob other programs */
    OVERDUE_NS = 100000,   /* a task that takes longer has probably lost its core */
    STACK_BYTES = 1 << 20, /* some systems give a thread less than the kernels need */
};

typedef struct {
    pool *owner;
    int number;
    pthread_t thread;
} helper;

struct pool {
    /* Taking one from `unclaimed` is what permits reading the three fields after it. */
    atomic_int unclaimed;
    task work;
    const void *job;
    int count;
    char apart[128]; /* so that finishing a task does not disturb those who wait for one */
    atomic_int unfinished;
    char further_apart[128];
    atomic_int sleepers, caller_sleeps, stopping;
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    int background, helpers;
    helper team[];
};

#if defined(_WIN32)
static _Thread_local int has_chosen_priority;

/* While the window is hidden, Windows slows its children's threads and keeps them on efficiency cores.
   A thread that has lowered its priority is left to that. */
static void refuse_throttling(void) {
    if (has_chosen_priority) return;
    has_chosen_priority = 1;
    /* A THREAD_POWER_THROTTLING_STATE, which MinGW does not declare: the speed is ours to control, and is
       not throttled. A Windows that knows no throttling refuses the call. */
    ULONG version_control_state[] = {1, 1, 0};
    SetThreadInformation(GetCurrentThread(), ThreadPowerThrottling, version_control_state, 3 * sizeof(ULONG));
}
#else
static void refuse_throttling(void) {}
#endif

void potluck_lower_priority(void) {
#if defined(_WIN32)
    has_chosen_priority = 1;
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_LOWEST);
#elif defined(__APPLE__)
    pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0);
#else
    setpriority(PRIO_PROCESS, (id_t)syscall(SYS_gettid), 10);
#endif
}

static int64_t now_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Waits up to `patience` for the counter to become zero, or to stop being zero. */
static int watch(atomic_int *counter, int for_zero, int64_t patience) {
    for (int64_t start = 0;;) {
        for (int i = 0; i < 32; i++) {
            if ((atomic_load(counter) == 0) == for_zero) return 1;
            relax();
        }
        int64_t now = now_ns();
        if (!start) start = now;
        if (now - start > patience) return 0;
    }
}

static void wake(pool *p, pthread_cond_t *condition) {
    pthread_mutex_lock(&p->lock);
    pthread_mutex_unlock(&p->lock);
    pthread_cond_broadcast(condition);
}

static void work_while_any(pool *p, int thread) {
    for (int left = atomic_load(&p->unclaimed); left > 0;) {
        if (!atomic_compare_exchange_weak(&p->unclaimed, &left, left - 1)) continue;
        p->work(p->job, p->count - left, thread);
        if (atomic_fetch_sub(&p->unfinished, 1) == 1 && atomic_load(&p->caller_sleeps)) wake(p, &p->finished);
        left = atomic_load(&p->unclaimed);
    }
}

static void *help(void *argument) {
    helper *self = argument;
    pool *p = self->owner;
    enter_float_state();
    if (p->background) potluck_lower_priority();
    refuse_throttling();
    while (!atomic_load(&p->stopping)) {
        if (!watch(&p->unclaimed, 0, LINGER_NS)) {
            pthread_mutex_lock(&p->lock);
            atomic_fetch_add(&p->sleepers, 1);
            if (!atomic_load(&p->unclaimed) && !atomic_load(&p->stopping)) pthread_cond_wait(&p->posted, &p->lock);
            atomic_fetch_sub(&p->sleepers, 1);
            pthread_mutex_unlock(&p->lock);
        }
        work_while_any(p, self->number);
    }
    return NULL;
}

/* Sleeping frees this core for a helper that holds a task and has lost its own. */
static void await_helpers(pool *p) {
    if (watch(&p->unfinished, 1, OVERDUE_NS)) return;
    pthread_mutex_lock(&p->lock);
    atomic_store(&p->caller_sleeps, 1);
    while (atomic_load(&p->unfinished)) pthread_cond_wait(&p->finished, &p->lock);
    atomic_store(&p->caller_sleeps, 0);
    pthread_mutex_unlock(&p->lock);
}

void pool_run(pool *p, task work, const void *job, int count) {
    uint64_t former = enter_float_state();
    if (!p->background) refuse_throttling();
    if (count <= 1 || !p->helpers) {
        for (int i = 0; i < count; i++) work(job, i, 0);
    } else {
        p->work = work;
        p->job = job;
        p->count = count;
        atomic_store(&p->unfinished, count);
        atomic_store(&p->unclaimed, count);
        if (atomic_load(&p->sleepers)) wake(p, &p->posted);
        work_while_any(p, 0);
        await_helpers(p);
    }
    leave_float_state(former);
}

/* If the system refuses a thread, the pool makes do with those that it has. */
pool *pool_start(int threads, int background) {
    pool *p = calloc(1, sizeof(pool) + threads * sizeof(helper));
    if (!p) return NULL;
    p->background = background;
#if defined(_WIN32)
    /* Unlike on Linux, the helpers would not inherit the caller's low priority. */
    p->background |= GetThreadPriority(GetCurrentThread()) < THREAD_PRIORITY_NORMAL;
#endif
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->posted, NULL);
    pthread_cond_init(&p->finished, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (; p->helpers < threads - 1; p->helpers++) {
        helper *h = &p->team[p->helpers];
        h->owner = p;
        h->number = p->helpers + 1;
        if (pthread_create(&h->thread, &attributes, help, h)) break;
    }
    pthread_attr_destroy(&attributes);
    return p;
}

void pool_stop(pool *p) {
    atomic_store(&p->stopping, 1);
    wake(p, &p->posted);
    for (int i = 0; i < p->helpers; i++) pthread_join(p->team[i].thread, NULL);
    pthread_cond_destroy(&p->posted);
    pthread_cond_destroy(&p->finished);
    pthread_mutex_destroy(&p->lock);
    free(p);
}
