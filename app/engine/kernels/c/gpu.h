/* Products whose first tiles are on a graphics card. An operation sends them with `gpu_send`, computes the
   other tiles meanwhile, and after `gpu_receive` runs the same kernels over the first ones, which then find
   their sums ready. app/engine/gpu/mailbox.py mirrors the structures. */
#pragma once
#include "engine.h"
#include "mailbox.h"

enum {
    MAX_GPU_GROUPS = 2048, /* a wider matrix stays in RAM */
    SAMPLE_TILES = 16,
    KEPT_SAMPLES = 16,
};

/* Some results of one row of activations, for Python to compute again. */
typedef struct {
    int64_t tensor;
    int32_t first_tile, tiles;
    float results[SAMPLE_TILES][TILE];
    block inputs[MAX_GPU_GROUPS];
} gpu_sample;

typedef struct {
    mailbox_end end;
    /* All of a tensor's bytes in RAM, or NULL. They stay valid until the call for tensor 0. */
    const uint8_t *(*fetch)(int64_t tensor);
    atomic_int is_awaited;
    int64_t requests, bytes_sent, bytes_received;
    uint64_t random;
    int32_t sample_every, until_sample; /* requests, on average; 0 takes none */
    atomic_int samples_made, samples_taken; /* these count round twice KEPT_SAMPLES */
    gpu_sample samples[KEPT_SAMPLES];
} gpu;

/* Where a tensor is. Only the holder of the lock reads or changes it. */
struct placed {
    gpu *gpu;
    int64_t tensor;
    const uint8_t *rest;    /* the tiles after the first `tiles` */
    const uint64_t *pieces; /* addresses on the device, each of `piece_tiles` tiles */
    uint64_t format;
    int32_t tiles, piece_tiles;
    uint32_t pipelines[2]; /* for one row, and for more */
};

/* The tiles first..last-1 of a matrix, times some rows. */
typedef struct {
    matrix *m; /* a copy, of which each product has its own */
    int first, last, rows;
    const block *x; /* with rows `x_stride` apart, unless they are listed */
    size_t x_stride;
    const block *const *listed;
    float *out; /* for the caller */
} gpu_product;

typedef struct {
    int first, last;
} tile_range;

/* An operation has two turns: for the tiles from `edge` on, and then for those before it, which are placed. */
static inline tile_range tiles_of_turn(int first, int last, int edge, int is_placed) {
    edge = edge < first ? first : smaller(edge, last);
    return is_placed ? (tile_range){first, edge} : (tile_range){edge, last};
}

/* One lock serves all engines and devices. Returns memory that lasts until the unlock, or NULL without locking. */
void *gpu_lock(size_t scratch_bytes);
void gpu_unlock(void);
/* Whether the mailbox has room for them. One row always goes ahead, if need be on the CPU. */
int gpu_fits(const gpu_product *products, int count);
void gpu_send(gpu_product *products, int count);
/* What the device did not compute is left to the CPU, with weights from `fetch`. 0 if those are not to be had. */
int gpu_receive(gpu_product *products, int count);

/* As `potluck_multiply`, where matrix i reads inputs[i] if there are any. With `heads`, as `potluck_multiply_heads`. */
int multiply_placed(engine *e, const matrix *matrices, int count, int heads, const block *x, const block *const *inputs,
                    int rows, float factor, int add, float *out);

/* Whether no product of this matrix can meet a subnormal, an infinity or a NaN. */
EXPORT int potluck_suits_gpu(const matrix *m);
/* Has the child answer a message, which replaces it in `message`. `data` goes into the mailbox's blocks. */
EXPORT int potluck_ask_gpu(gpu *g, uint8_t *message, int message_bytes, const uint8_t *data, int data_bytes);
EXPORT int potluck_take_gpu_sample(gpu *g, gpu_sample *out);
