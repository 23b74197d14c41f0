/* The data that kernels work on, and the table of kernels that each instruction set fills in.
   docs/arithmetic.md defines every result; library.py mirrors the structures. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
    GROUP = 32,     /* columns that share a scale; float rows are padded to a multiple */
    TILE = 32,      /* matrix rows stored side by side */
    PLANE = 128,    /* bytes: four columns of every row of a tile */
    KEY_TILE = 64,  /* cache positions stored side by side */
    SUM_LANES = 16, /* virtual lanes of a float sum */
    NO_EXPERT = 0xFFFF,
};

static inline int round_up(int n, int step) { return (n + step - 1) / step * step; }
static inline int smaller(int a, int b) { return a < b ? a : b; }

/* 32 activations. */
typedef struct {
    int8_t codes[GROUP]; /* -127..127 */
    float scale;
    int32_t minus_sum; /* of the codes; cancels the zero point of unsigned weights */
} block;

/* [tile][group] of 32 float16 scales followed by `bits` planes. */
typedef struct {
    const uint8_t *data;
    int32_t rows, columns; /* both padded to 32 */
    int32_t bits;          /* 4, 5, 6 or 8 */
    int8_t table[16];      /* the values of 4-bit codes, ascending, -32..31 */
} matrix;

static inline size_t group_bytes(int bits) { return 2 * TILE + (size_t)bits * PLANE; }
static inline size_t tile_bytes(const matrix *m) { return m->columns / GROUP * group_bytes(m->bits); }

typedef struct {
    matrix gate, up, down;
} expert;

/* The rows of a batch that chose one expert. */
typedef struct {
    const expert *weights;
    int count;
    const int32_t *rows;
    const float *gates;
    const block *const *inputs;
    block *const *hidden;
} assignment;

/* One layer's keys and values. */
typedef struct {
    int16_t *keys;   /* [kv head][capacity / 64][head size][64] */
    int16_t *values; /* [kv head][capacity][head size padded to 16] */
    float *key_scales, *value_scales; /* [kv head][capacity] */
    const float *rotations;           /* [capacity][cosines, then sines] */
    int32_t capacity, heads, kv_heads, head_size;
    float scale;
} cache;

/* Where the parts of a row of queries, keys and values begin, and how wide rows are. */
static inline int key_offset(const cache *c) { return round_up(c->heads * c->head_size, GROUP); }
static inline int value_offset(const cache *c) {
    return key_offset(c) + round_up(c->kv_heads * c->head_size, GROUP);
}
static inline int qkv_width(const cache *c) { return 2 * value_offset(c) - key_offset(c); }

enum { QUERIES_AT_ONCE = 4, MAX_HEAD_SIZE = 512 };

typedef struct {
    void (*normalize)(const float *x, const float *weight, int width, float epsilon, float *out);
    void (*quantize)(const float *x, int groups, block *out);
    void (*exponentiate)(float *x, int count);
    /* out = factor * product, or with `add`, out += factor * product, for tiles first..last-1 */
    void (*multiply)(const matrix *m, int first, int last, const block *x, int rows, float factor,
                     int add, float *out, size_t stride);
    void (*score_experts)(const float *router, int count, int width, const float *x, float *logits);
    /* `next` is where the caller will read weights afterwards, or NULL */
    void (*expand)(const assignment *a, int first, int last);
    void (*contract)(const assignment *a, int first, int last, int64_t *totals, const uint8_t *next);
    void (*add_totals)(const int64_t *totals, int count, float factor, float *x);
    void (*remember)(const cache *c, int kv_head, const float *qkv, int position, int rows);
    /* scratch holds QUERIES_AT_ONCE * capacity floats */
    void (*attend)(const cache *c, int kv_head, const float *qkv, int position, int rows, float *out,
                   float *scratch);
    void (*embed)(const matrix *m, int row, float factor, float *out);
    /* `weights` is TILE rows of m->columns floats */
    void (*pack_tile)(const matrix *m, const float *weights, uint8_t *out);
    void (*read_through)(const uint8_t *memory, size_t count);
} kernel_set;
