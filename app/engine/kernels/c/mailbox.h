/* The memory that a node shares with the child process that drives its graphics card. A driver that crashes
   then ends only that child. app/engine/gpu/mailbox.py mirrors the structures. */
#pragma once
#include "cpu.h"

enum {
    MAX_JOBS = 1 << 14,
    ROWS_PER_JOB = 8,
    MAILBOX_BLOCKS = 1 << 18,  /* 12 MiB */
    MAILBOX_RESULTS = 1 << 23, /* 32 MiB */
};

/* Some tiles of a matrix times some rows. Results are stored as [tile][row][TILE]. */
typedef struct {
    uint64_t weights, format; /* addresses on the device */
    uint32_t pipeline, tiles, tile_bytes, groups, span, rows, first_block, first_result, result_stride, unused[3];
} gpu_job;

typedef struct {
    /* Two semaphores. A count below zero means that the other side sleeps until a byte comes through its pipe. */
    _Alignas(128) atomic_int requests;
    _Alignas(128) atomic_int answers;
    _Alignas(128) int64_t submissions; /* of products, so far */
    /* Without jobs, the request is a message for the child's Python, at the start of `results`. */
    int32_t job_count, block_count, result_count;
    _Alignas(4096) gpu_job jobs[MAX_JOBS];
    block blocks[MAILBOX_BLOCKS];
    float results[MAILBOX_RESULTS];
} mailbox;

/* One process's side of it. The pipes are file descriptors, or handles on Windows. */
typedef struct {
    mailbox *box;
    int64_t incoming, outgoing;
    double spin_s;           /* before a wait goes to sleep */
    atomic_int is_abandoned; /* the other process has ended, or has been told to */
} mailbox_end;

void mailbox_post(const mailbox_end *end, atomic_int *semaphore);
/* 0 if the other process has ended. */
int mailbox_wait(const mailbox_end *end, atomic_int *semaphore);
