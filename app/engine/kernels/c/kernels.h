/* The data that kernels work on, and the table of kernels that each instruction set fills in.
   docs/arithmetic.md defines every result; library.py mirrors the structures. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
    GROUP = 32,     /* columns that share a scale; float rows are padded to a multiple */
    TILE = 32,      /* matrix rows stored side by side */
    PLANE = 128,    /* bytes: four columns of every row of a tile */
    HEADER = 128,   /* bytes of scales that several groups share */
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
    int32_t minus_sum;       /* of the codes; cancels the zero point of unsigned weights */
    int16_t minus_halves[2]; /* the same for each 16 */
    int32_t minus_negatives; /* the same for the negative ones */
} block;

/* How a matrix stores its scales. From WIDE on, a header precedes every `span` groups. */
enum {
    HALVES, POWERS, WIDE, OFFSETS, SIXTEENS,
    /* the factored forms */
    SHARED, SHARED_OFFSETS, FACTORS, SPLIT_FACTORS, SPLIT_OFFSETS, SPLIT_ODD, ODD_IN_INDEXES, BASE_3,
};

enum { PERMUTED_ENTRIES = 512 }; /* larger codebooks are read faster by gathering */

/* The codes of 4 or of 8 columns for each index, arranged in two ways. */
typedef struct {
    uint32_t spread[2048]; /* byte j has code j in its low nibble, and code 4 + j in its high one */
    /* bytes 0 and 1 of the same, with bytes 2 and 3 moved into their unused bits */
    uint8_t dense[2][PERMUTED_ENTRIES];
} codebook;

enum { MAX_HADAMARD = 8192 };

/* What a matrix's inputs go through first, in runs of `size` columns. */
typedef struct {
    const float *factors; /* for each column: 1 / sqrt(size), with its sign */
    const int32_t *order; /* for each group, which group of the input it takes */
    int32_t size;
} hadamard;

/* [tile][group] of scales followed by `bits` planes. */
typedef struct {
    const uint8_t *data;
    int32_t rows, columns; /* both padded to 32 */
    int32_t bits;
    int8_t table[16]; /* the values of 4-bit codes, or of a codebook's; formats.py bounds them */
    int32_t scaling, span;
    const float *bias; /* for each padded row, or NULL */
    const codebook *codebook;
    int32_t index_bits; /* 0 without a codebook */
    float unit;         /* multiplies the scales of a form with a codebook */
    const hadamard *hadamard; /* or NULL */
    /* In place of `data`, if some tiles are on a graphics card. gpu.c sets the fields after it, in a copy. */
    const struct placed *placed;
    const float *sums; /* [tile][row][TILE] for the first `placed_tiles`, as the card computed them; or NULL */
    int32_t placed_tiles, sum_rows;
} matrix;

static inline const float *sums_at(const matrix *m, int tile, int row) {
    return m->sums + ((size_t)tile * m->sum_rows + row) * TILE;
}

/* The parts of a tile. A factored form's header is a float16 for each row, or two with offsets. */
static inline size_t header_bytes(int scaling) {
    if (scaling < WIDE) return 0;
    if (scaling == BASE_3) return HEADER / 2 + 3 * PLANE; /* with the last three quads of four groups */
    return scaling < SHARED || scaling == SHARED_OFFSETS || scaling == SPLIT_OFFSETS ? HEADER : HEADER / 2;
}
static inline size_t scale_bytes(int scaling) {
    if (scaling == WIDE || scaling == SHARED || scaling == SHARED_OFFSETS || scaling >= ODD_IN_INDEXES) return 0;
    return scaling == POWERS || scaling == FACTORS || scaling == SPLIT_ODD ? TILE : 2 * TILE;
}
static inline size_t high_index_bytes(int index_bits) {
    return index_bits == 11 ? 2 * TILE : index_bits > 8 ? TILE : 0;
}
static inline size_t group_bytes(int bits, int scaling, int index_bits) {
    return scale_bytes(scaling) + high_index_bytes(index_bits) + (size_t)(scaling == BASE_3 ? 1 : bits) * PLANE;
}

static inline size_t tile_bytes(const matrix *m) {
    int groups = m->columns / GROUP, headers = m->scaling >= WIDE ? (groups + m->span - 1) / m->span : 0;
    return groups * group_bytes(m->bits, m->scaling, m->index_bits) + headers * header_bytes(m->scaling);
}

/* With a limit, the activation is gpt-oss's clamped one instead of SiLU. */
typedef struct {
    matrix gate, up, down;
    float limit, steepness;
    int32_t gelu;     /* in place of SiLU */
    int32_t plain_up; /* with a limit: nothing is added to the clamped up value, where gpt-oss adds 1 */
} expert;

enum { SILU, SQUARED_RELU, SIGMOID, GELU };

/* The rows of a batch that chose one expert. */
typedef struct {
    const expert *weights;
    int count;
    const int32_t *rows;
    const float *gates;
    const block **inputs;
    block **hidden;
} assignment;

/* One layer's keys and values. */
typedef struct {
    int16_t *keys;   /* [kv head][capacity / 64][head size][64] */
    int16_t *values; /* [kv head][capacity][value size padded to 16] */
    float *key_scales, *value_scales; /* [kv head][capacity] */
    const float *rotations;           /* [capacity][cosines, then sines] */
    int32_t capacity, heads, kv_heads, head_size, value_size;
    int32_t rotary; /* how many of a head's first dimensions are rotated */
    int32_t window; /* how many positions a query sees, its own included */
    float scale;
    const uint8_t *selected; /* if not NULL, [row][capacity]: the only positions that each row sees */
} cache;

/* Where the parts of a row of queries, keys and values begin, and how wide rows are. */
static inline int key_offset(const cache *c) { return round_up(c->heads * c->head_size, GROUP); }
static inline int value_offset(const cache *c) {
    return key_offset(c) + round_up(c->kv_heads * c->head_size, GROUP);
}
static inline int qkv_width(const cache *c) { return value_offset(c) + round_up(c->kv_heads * c->value_size, GROUP); }
static inline int attended_width(const cache *c) { return round_up(c->heads * c->value_size, GROUP); }

enum { QUERIES_AT_ONCE = 4, MAX_HEAD_SIZE = 640 };

/* A gated delta layer: what it remembers, and its small weights. Both sizes are multiples of 16. */
typedef struct {
    float *state;                /* [value head][key size][value size] */
    float *history;              /* [taps - 1][channels] */
    const float *filters;        /* [taps][channels] */
    const float *rates, *biases; /* of each value head's decay */
    int32_t key_heads, value_heads, key_size, value_size, taps;
    int32_t tiled; /* value heads take key heads in turn, not in runs */
} recurrence;

/* A row of its input has queries, keys and values, then each head's strength, then each head's step. */
static inline int channels(const recurrence *d) {
    return round_up(2 * d->key_heads * d->key_size + d->value_heads * d->value_size, GROUP);
}
static inline int recurrence_width(const recurrence *d) { return channels(d) + 2 * round_up(d->value_heads, GROUP); }

typedef struct {
    void (*normalize)(const float *x, const float *weight, int width, float epsilon, float *out);
    void (*normalize_part)(float *x, const float *weight, int width, float epsilon);
    void (*activate)(int function, const float *gates, const float *x, int count, float *out);
    void (*add)(const float *y, int count, float factor, float *x);
    void (*soft_cap)(float cap, int count, float *x);
    void (*quantize)(const float *x, int groups, block *out);
    void (*exponentiate)(float *x, int count);
    /* out = factor * product, or with `add`, out += factor * product, for tiles first..last-1 */
    void (*multiply)(const matrix *m, int first, int last, const block *x, size_t x_stride, int rows,
                     float factor, int add, float *out, size_t stride);
    void (*score_experts)(const float *router, int count, int width, const float *x, float *logits);
    /* `next` is where the caller will read weights afterwards, or NULL */
    void (*expand)(const assignment *a, int first, int last, const uint8_t *next);
    void (*contract)(const assignment *a, int first, int last, int64_t *totals, const uint8_t *next);
    void (*add_totals)(const int64_t *totals, int count, float factor, float *x);
    void (*remember)(const cache *c, int kv_head, const float *qkv, int position, int rows);
    /* scratch holds QUERIES_AT_ONCE * capacity floats */
    void (*attend)(const cache *c, const float *sinks, int kv_head, const float *qkv, int position, int first,
                   int count, float *out, float *scratch);
    void (*convolve)(const recurrence *d, int first, int last, float *x, int rows);
    void (*recur)(const recurrence *d, int head, const float *x, int rows, float *out);
    void (*embed)(const matrix *m, int row, float factor, float *out);
    /* the run of a row that begins at column `first` */
    void (*transform)(const hadamard *h, int first, const block *x, block *out);
    void (*transform_back)(const hadamard *h, int columns, float *x);
    /* `weights` is TILE rows of m->columns floats */
    void (*pack_tile)(const matrix *m, const float *weights, uint8_t *out);
    void (*read_through)(const uint8_t *memory, size_t count);
} kernel_set;
