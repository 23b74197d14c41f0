/* The operations that Python calls. Each cuts its outputs into tasks for the pool. An engine serves
   one caller at a time, who has checked every shape and index. Those that return int give 0 when
   memory ran out, or when weights that a graphics card has lost could not be read again. */
#pragma once
#include "pool.h"

typedef struct {
    const kernel_set *kernels;
    pool *pool;
    int threads;
    void *scratch;
    size_t scratch_bytes;
} engine;

/* A batch of activations, as floats and quantized. Rows are padded with zeros to 32 columns. */
typedef struct {
    float *values;
    block *blocks;
    int32_t width;
} activations;

/* The experts that each row chose, and their weights in the sum. */
typedef struct {
    uint16_t *experts;
    float *gates;
    int32_t per_row;
} routing;

/* How a layer chooses and weighs its experts. */
typedef struct {
    const float *weights;
    const float *bias;       /* added to the logits, or NULL */
    const float *correction; /* added to the scores for the choice alone, or NULL */
    int32_t experts, sigmoid, normalized, groups, kept_groups;
    float factor;
    int32_t softplus;      /* with `sigmoid`: a score is the square root of the softplus instead */
    const float *scales;   /* of each expert's gate, or NULL */
    int32_t keeps_experts; /* the routing names them already, and they are only weighed; needs `sigmoid` */
} router;

/* How a hyper-connection makes its weights from `count` streams. A row of weights has one for reading each
   stream. It may go on with one for adding to each, and a matrix from each stream to each. */
typedef struct {
    const float *projection, *bias; /* a row and a value for each weight */
    const float *scales;            /* for each of those three parts */
    const float *ones;              /* as wide as all the streams */
    int32_t count, rounds;
    float norm_epsilon, epsilon;
} stream_weigher;

/* Vectors in 16 bits, each of which is a key and a value for all heads. */
typedef struct {
    const int16_t *codes; /* [entry][size], which is a multiple of 32 */
    const float *scales;
    int32_t heads, size;
    float scale; /* of the queries */
} entry_table;

/* Aligned to 64 bytes, and valid until the next call. */
void *borrow_scratch(engine *e, size_t bytes);

static inline float settled(float x) {
    x = x == x ? x : 0;
    x = x < 0x1p40f ? x : 0x1p40f;
    return x > -0x1p40f ? x : -0x1p40f;
}
static inline int parts_of(int count, int size) { return (count + size - 1) / size; }
static inline int stride_of(const activations *x) { return round_up(x->width, GROUP); }

/* Where part `index` of `parts` begins when `count` things are divided evenly. */
static inline int part_start(int count, int parts, int index) { return (int)((int64_t)count * index / parts); }

typedef struct {
    const hadamard *how;
    const block *from;
    block *to;
} transformed_row;

void transform_rows(engine *e, const transformed_row *rows, int count, int columns);
/* The blocks that each matrix is to read, in scratch memory. NULL if that ran out. */
const block *const *transform_inputs(engine *e, const matrix *matrices, int count, const activations *x, int rows);

EXPORT engine *potluck_start(const char *kernel_set, int threads, int background);
EXPORT void potluck_stop(engine *e);

EXPORT void potluck_embed(engine *e, const matrix *m, const int32_t *tokens, int rows, float factor, activations *out);
EXPORT void potluck_normalize(engine *e, const activations *x, int rows, const float *weight, float epsilon,
                              activations *out);
EXPORT void potluck_quantize(engine *e, activations *x, int rows);
/* In place: `count` runs of `size` columns from `first` on, each by itself. */
EXPORT void potluck_normalize_heads(engine *e, activations *x, int rows, int first, int count, int size,
                                    const float *weight, float epsilon);
/* x *= function(gates) */
EXPORT void potluck_gate(engine *e, int function, const activations *gates, int rows, activations *x);
/* x = (x + y) * factor */
EXPORT void potluck_add(engine *e, const activations *y, int rows, float factor, activations *x);
/* x = cap * tanh(x / cap) */
EXPORT void potluck_soft_cap(engine *e, float cap, int rows, activations *x);
/* The products of several matrices stand side by side in `out`. */
EXPORT int potluck_multiply(engine *e, const matrix *matrices, int count, const activations *x, int rows,
                            float factor, int add, activations *out);
/* `m` is a stack of one matrix for each head, and each takes its own columns of `x`. */
EXPORT int potluck_multiply_heads(engine *e, const matrix *m, int heads, const activations *x, int rows,
                                  activations *out);
EXPORT int potluck_attend(engine *e, const cache *c, const float *sinks, const activations *qkv, int position,
                          int rows, activations *out);
/* For one row of queries, which are rotated already. `count` is at least 1, and `out` may be `queries`. */
EXPORT int potluck_attend_listed(engine *e, const entry_table *table, const int32_t *listed, int count,
                                 const float *sinks, const float *queries, float *out);
/* out[row] = the sum over the columns of max(x, 0) * weight. The weights are padded like a row. */
EXPORT void potluck_sum_positive(engine *e, const activations *x, int rows, const float *weights, float *out);
/* Settles the streams, makes their weights, and sets `out` to their weighted sum. */
EXPORT int potluck_read_streams(engine *e, const stream_weigher *how, activations *streams, int rows,
                                activations *weights, activations *out);
/* Each stream becomes its share of `output` and of all the streams. */
EXPORT int potluck_mix_streams(engine *e, activations *output, activations *weights, int rows, activations *streams);
/* Overwrites `x`. */
EXPORT void potluck_recur(engine *e, const recurrence *layer, activations *x, int rows, activations *out);
EXPORT void potluck_exponentiate(engine *e, float *x, int count);
EXPORT void potluck_read_through(engine *e, const uint8_t *memory, int mebibytes);
/* `weights` has the padded shape of `m`. */
EXPORT void potluck_pack(engine *e, const matrix *m, const float *weights, uint8_t *out);

EXPORT int potluck_route(engine *e, const router *r, const activations *x, int rows, routing *out);
/* Overwrites `totals` with the sum over the chosen experts that `table` holds; the others are NULL. */
EXPORT int potluck_run_experts(engine *e, const expert *const *table, int experts, const activations *x, int rows,
                               const routing *chosen, int64_t *totals);
EXPORT void potluck_add_totals(engine *e, const int64_t *totals, int rows, float factor, activations *x);

/* Blocks and totals in the form that crosses the network. */
EXPORT void potluck_import_blocks(const uint8_t *wire, int count, block *out);
EXPORT void potluck_export_blocks(const block *blocks, int count, uint8_t *wire);
EXPORT int potluck_export_totals(const int64_t *totals, int count, uint8_t *wire);
/* A whole call in one step, since each return to Python costs as much as an expert. Returns the bytes
   of each total in `wire`, or 0 if memory ran out or the table lacks a chosen expert. */
EXPORT int potluck_answer(engine *e, const expert *const *table, int experts, activations *x, int rows,
                          routing *chosen, int64_t *totals, const uint8_t *inputs, const uint8_t *choices,
                          const uint8_t *gates, uint8_t *wire);
EXPORT void potluck_merge_totals(const uint8_t *wire, int bytes_each, const int64_t *rows, int count, int width,
                                 int64_t *totals);
