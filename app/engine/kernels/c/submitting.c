/* The child's loop: records the mailbox's jobs, and submits them. app/engine/gpu/device.py makes every Vulkan
   object and structure and looks up the functions, so this file needs no Vulkan headers. */
#include <string.h>

#include "mailbox.h"

enum { MAX_PIPELINES = 128 };
/* Vulkan's numbers. */
enum { COMPUTE_BIND_POINT = 1, COMPUTE_SHADER = 0x20, COMPUTE_STAGE = 0x800, TRANSFER_STAGE = 0x1000, HOST_STAGE = 0x4000 };
enum { PARENT_ENDED = 1, MESSAGE_WAITS = 2 }; /* Vulkan's errors are negative */

typedef struct {
    mailbox_end end;
    void *device, *queue, *commands, *fence, *layout, *staging, *inputs;
    void *begin_info, *submit_info, *after_copying, *after_computing;
    uint8_t *staged;      /* the memory of `staging`, which is copied to `inputs` */
    const float *results; /* which the shader writes straight into the host's memory */
    uint64_t inputs_address, results_address;
    int64_t most_work; /* in one submission */
    int (*begin)(void *commands, const void *info);
    void (*copy)(void *commands, void *from, void *to, uint32_t count, const uint64_t (*regions)[3]);
    void (*barrier)(void *commands, uint32_t from, uint32_t to, uint32_t flags, uint32_t count, const void *barriers,
                    uint32_t buffers, const void *, uint32_t images, const void *);
    void (*bind)(void *commands, int point, void *pipeline);
    void (*push)(void *commands, void *layout, uint32_t stages, uint32_t offset, uint32_t size, const void *values);
    void (*dispatch)(void *commands, uint32_t x, uint32_t y, uint32_t z);
    int (*finish)(void *commands);
    int (*submit)(void *queue, uint32_t count, const void *info, void *fence);
    int (*wait)(void *device, uint32_t count, void *const *fences, uint32_t all, uint64_t timeout);
    int (*reset)(void *device, uint32_t count, void *const *fences);
    void *pipelines[MAX_PIPELINES];
} submitter;

/* In bytes of weights that one row would read in the same time. A further row costs less than the first. */
static int64_t work_of(const gpu_job *job) { return (int64_t)job->tiles * job->tile_bytes * (job->rows + 1) / 2; }

/* Every workgroup reads the jobs and the activations, which would be slow across the bus. */
static void copy_inputs(const submitter *s) {
    const mailbox *box = s->end.box;
    const uint64_t regions[2][3] = {{0, 0, box->job_count * sizeof(gpu_job)},
                                    {sizeof box->jobs, sizeof box->jobs, box->block_count * sizeof(block)}};
    memcpy(s->staged, box->jobs, regions[0][2]);
    memcpy(s->staged + sizeof box->jobs, box->blocks, regions[1][2]);
    s->copy(s->commands, s->staging, s->inputs, 2, regions);
    s->barrier(s->commands, TRANSFER_STAGE, COMPUTE_STAGE, 0, 1, s->after_copying, 0, NULL, 0, NULL);
}

/* Neighbouring jobs of one pipeline share a dispatch. */
static void record_jobs(const submitter *s, int first, int last) {
    const mailbox *box = s->end.box;
    for (int next = first; first < last; first = next) {
        uint32_t pipeline = box->jobs[first].pipeline, tiles = 0;
        for (; next < last && box->jobs[next].pipeline == pipeline; next++)
            if (box->jobs[next].tiles > tiles) tiles = box->jobs[next].tiles;
        const uint64_t call[3] = {s->inputs_address + first * sizeof(gpu_job), s->inputs_address + sizeof box->jobs,
                                  s->results_address};
        s->bind(s->commands, COMPUTE_BIND_POINT, s->pipelines[pipeline]);
        s->push(s->commands, s->layout, COMPUTE_SHADER, 0, sizeof call, call);
        s->dispatch(s->commands, tiles, next - first, 1);
    }
}

/* Much work goes in several submissions, between which the desktop can draw. */
static int run_jobs(const submitter *s) {
    mailbox *box = s->end.box;
    for (int first = 0, last = 0, result; first < box->job_count; first = last) {
        int64_t work = work_of(&box->jobs[last++]);
        while (last < box->job_count && (work += work_of(&box->jobs[last])) <= s->most_work) last++;
        if ((result = s->begin(s->commands, s->begin_info))) return result;
        if (!first) copy_inputs(s);
        record_jobs(s, first, last);
        s->barrier(s->commands, COMPUTE_STAGE, HOST_STAGE, 0, 1, s->after_computing, 0, NULL, 0, NULL);
        if ((result = s->finish(s->commands)) || (result = s->submit(s->queue, 1, s->submit_info, s->fence)) ||
            (result = s->wait(s->device, 1, &s->fence, 1, UINT64_MAX)) || (result = s->reset(s->device, 1, &s->fence)))
            return result;
        box->submissions++;
    }
    memcpy(box->results, s->results, box->result_count * sizeof(float));
    return 0;
}

/* Posts Python's answer, if there is one, and then answers every request until it needs Python again. */
EXPORT int potluck_serve_gpu(const submitter *s, int has_answer) {
    mailbox *box = s->end.box;
    for (;; has_answer = 1) {
        if (has_answer) mailbox_post(&s->end, &box->answers);
        if (!mailbox_wait(&s->end, &box->requests)) return PARENT_ENDED;
        int result = box->job_count ? run_jobs(s) : MESSAGE_WAITS;
        if (result) return result;
    }
}
