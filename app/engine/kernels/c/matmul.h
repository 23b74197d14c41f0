/* Products of packed weights and quantized activations. A lane is one row of the matrix, so no
   sum ever crosses lanes, and the vector width cannot change a result. */
#pragma once

enum {
    TILE_STRIPS = TILE / LANES, /* a strip is the LANES rows that one vector holds */
    ROWS_PER_PASS = 96,         /* activations that share one reading of a tile */
    READ_AHEAD = 4096,          /* bytes; enough to cover the latency of memory */
    CACHE_LINE = 64,
};

/* Unsigned weights are their value plus 2 to this power. */
INLINE int zero_point_bits(int bits) { return bits == 4 ? 5 : bits - 1; }

INLINE bytes shift_right(bytes v, int n) { return (bytes)(n >= 0 ? (words)v >> n : (words)v << -n); }

INLINE bytes table_for(const matrix *m) {
    uint8_t table[16];
    for (int i = 0; i < 16; i++) table[i] = (uint8_t)(m->table[i] + (wants_signed(4) ? 0 : 32));
    return load_table(table);
}

/* The weights of columns 8 * pair .. 8 * pair + 7 of one strip. */
INLINE void decode(const int bits, const uint8_t *planes, int pair, bytes table, bytes out[2]) {
    UNROLLED for (int half = 0; half < 2; half++) {
        int quad = 2 * pair + half;
        bytes code = bits == 8 ? load_bytes(planes + quad * PLANE)
                               : shift_right(load_bytes(planes + pair * PLANE), 4 * half) & 15;
        if (bits == 5) code |= shift_right(load_bytes(planes + 4 * PLANE), quad - 4) & 0x10;
        if (bits == 6)
            code |= shift_right(load_bytes(planes + (4 + quad / 4) * PLANE), 2 * (quad % 4) - 4) & 0x30;
        if (bits == 4) code = look_up(table, code);
        else if (wants_signed(bits)) code -= (uint8_t)(1 << zero_point_bits(bits));
        out[half] = code;
    }
}

INLINE ints starting_sums(const int bits, const block *x) {
    return wants_signed(bits) ? (ints){0} : ((ints){0} + x->minus_sum) * (1 << zero_point_bits(bits));
}

/* One row of activations: bound by memory, so the tile is read once, in order. */
INLINE void tile_by_row(const int bits, const uint8_t *tile, int groups, bytes table, const block *x,
                        const uint8_t *next, float *out) {
    floats results[TILE_STRIPS] = {0};
    const uint8_t *end = tile + groups * group_bytes(bits);
    for (const uint8_t *group = tile; group < end; group += group_bytes(bits), x++) {
        uintptr_t ahead = (uintptr_t)group + READ_AHEAD;
        if (ahead >= (uintptr_t)end) ahead += (uintptr_t)next - (uintptr_t)end;
        UNROLLED for (size_t at = 0; at < group_bytes(bits); at += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + at));
        UNROLLED for (int s = 0; s < TILE_STRIPS; s++) {
            ints sums = starting_sums(bits, x);
            UNROLLED for (int pair = 0; pair < 4; pair++) {
                bytes weights[2];
                decode(bits, group + 2 * TILE + s * sizeof(bytes), pair, table, weights);
                sums = dot8(bits, sums, weights, x->codes + 8 * pair);
            }
            results[s] += to_floats(sums) * (load_halves(group + 2 * s * LANES) * x->scale);
        }
    }
    UNROLLED for (int s = 0; s < TILE_STRIPS; s++) store(out + s * LANES, results[s]);
}

/* Several rows: bound by arithmetic, so each decoded weight serves them all. */
INLINE void strips_by_rows(const int bits, const int rows, const uint8_t *tile, int strip, int groups,
                           bytes table, const block *const *x, uintptr_t ahead, int ahead_step,
                           float (*out)[TILE]) {
    floats results[MAX_ROWS][STRIPS] = {0};
    for (int g = 0; g < groups; g++, tile += group_bytes(bits)) {
        for (int at = 0; at < ahead_step; at += CACHE_LINE, ahead += CACHE_LINE)
            __builtin_prefetch((const void *)ahead, 0, 2);
        ints sums[MAX_ROWS][STRIPS];
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int s = 0; s < STRIPS; s++) sums[r][s] = starting_sums(bits, x[r] + g);
        UNROLLED for (int pair = 0; pair < 4; pair++) {
            bytes weights[STRIPS][2];
            UNROLLED for (int s = 0; s < STRIPS; s++)
                decode(bits, tile + 2 * TILE + (strip + s) * sizeof(bytes), pair, table, weights[s]);
            UNROLLED for (int r = 0; r < rows; r++)
                UNROLLED for (int s = 0; s < STRIPS; s++)
                    sums[r][s] = dot8(bits, sums[r][s], weights[s], x[r][g].codes + 8 * pair);
        }
        UNROLLED for (int s = 0; s < STRIPS; s++) {
            floats scales = load_halves(tile + 2 * (strip + s) * LANES);
            UNROLLED for (int r = 0; r < rows; r++)
                results[r][s] += to_floats(sums[r][s]) * (scales * x[r][g].scale);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int s = 0; s < STRIPS; s++) store(out[r] + (strip + s) * LANES, results[r][s]);
}

INLINE void tile_by_rows(const int bits, const matrix *m, const uint8_t *tile, const block *const *x,
                         int count, const uint8_t *next, float (*out)[TILE]) {
    int groups = m->columns / GROUP;
    bytes table = table_for(m);
    if (count == 1) {
        tile_by_row(bits, tile, groups, table, x[0], next, out[0]);
        return;
    }
    /* The next tile is fetched a little in each sweep, so that memory and arithmetic overlap. */
    int sweeps = (count + MAX_ROWS - 1) / MAX_ROWS;
    int all_sweeps = sweeps * (TILE_STRIPS / STRIPS);
    int step = round_up(((int)group_bytes(bits) + all_sweeps - 1) / all_sweeps, CACHE_LINE);
    uintptr_t ahead = (uintptr_t)next, ahead_end = ahead + tile_bytes(m);
    for (int done = 0; sweeps; sweeps--) {
        int rows = (count - done + sweeps - 1) / sweeps;
        for (int strip = 0; strip < TILE_STRIPS; strip += STRIPS, ahead += (size_t)step * groups) {
            int now = ahead < ahead_end ? step : 0;
#define SWEEP(n) \
    if (rows == n && n <= MAX_ROWS) \
        strips_by_rows(bits, n <= MAX_ROWS ? n : 1, tile, strip, groups, table, x + done, ahead, now, out + done)
            SWEEP(1); SWEEP(2); SWEEP(3); SWEEP(4); SWEEP(5); SWEEP(6);
#undef SWEEP
        }
        done += rows;
    }
}

static const uint8_t *tile_at(const matrix *m, int tile) { return m->data + tile * tile_bytes(m); }

/* `next` is the tile that will be read after this one. */
static __attribute__((noinline)) void product(const matrix *m, int tile, const block *const *x, int count,
                                              const uint8_t *next, float (*out)[TILE]) {
    switch (m->bits) {
    case 4: tile_by_rows(4, m, tile_at(m, tile), x, count, next, out); break;
    case 5: tile_by_rows(5, m, tile_at(m, tile), x, count, next, out); break;
    case 6: tile_by_rows(6, m, tile_at(m, tile), x, count, next, out); break;
    default: tile_by_rows(8, m, tile_at(m, tile), x, count, next, out);
    }
}

static void multiply(const matrix *m, int first, int last, const block *x, int rows, float factor, int add,
                     float *out, size_t stride) {
    const block *inputs[ROWS_PER_PASS];
    _Alignas(64) float results[ROWS_PER_PASS][TILE];
    for (int start = 0; start < rows; start += ROWS_PER_PASS) {
        int count = smaller(ROWS_PER_PASS, rows - start);
        for (int r = 0; r < count; r++) inputs[r] = x + (size_t)(start + r) * (m->columns / GROUP);
        for (int tile = first; tile < last; tile++) {
            product(m, tile, inputs, count, tile_at(m, tile + 1), results);
            for (int r = 0; r < count; r++)
                UNROLLED for (int i = 0; i < TILE; i += LANES) {
                    float *to = out + (start + r) * stride + tile * TILE + i;
                    floats y = load(results[r] + i) * factor;
                    store(to, settle(add ? load(to) + y : y));
                }
        }
    }
}

/* The first half of an expert: hidden = quantize(silu(gate x) * up x). A tile makes one block. */
static void expand(const assignment *a, int first, int last) {
    const matrix *gate = &a->weights->gate, *up = &a->weights->up;
    _Alignas(64) float gates[ROWS_PER_PASS][TILE], ups[ROWS_PER_PASS][TILE];
    for (int start = 0; start < a->count; start += ROWS_PER_PASS) {
        int count = smaller(ROWS_PER_PASS, a->count - start);
        for (int tile = first; tile < last; tile++) {
            product(gate, tile, a->inputs + start, count, tile_at(up, tile), gates);
            product(up, tile, a->inputs + start, count, tile_at(gate, tile + 1), ups);
            for (int r = 0; r < count; r++) {
                floats hidden[GROUP_VECTORS];
                UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) {
                    floats g = without_nan(load(gates[r] + v * LANES));
                    hidden[v] = settle(g / (1.0f + exponential(-g)) * load(ups[r] + v * LANES));
                }
                quantize_group(hidden, a->hidden[start + r] + tile);
            }
        }
    }
}

/* Rounds to the grid of 2^-24 by way of a double, since only AVX-512 converts to int64. */
INLINE void add_terms(const float *terms, int64_t *totals) {
    const double rounder = 0x1.8p28;
    int64_t origin;
    memcpy(&origin, &rounder, sizeof origin);
    for (int i = 0; i < TILE; i++) {
        double shifted = (double)terms[i] + rounder;
        int64_t pattern;
        memcpy(&pattern, &shifted, sizeof pattern);
        totals[i] += pattern - origin;
    }
}

/* The second half: totals += grid(gate * down hidden). */
static void contract(const assignment *a, int first, int last, int64_t *totals, const uint8_t *next) {
    const matrix *down = &a->weights->down;
    _Alignas(64) float terms[ROWS_PER_PASS][TILE];
    for (int start = 0; start < a->count; start += ROWS_PER_PASS) {
        int count = smaller(ROWS_PER_PASS, a->count - start);
        for (int tile = first; tile < last; tile++) {
            product(down, tile, (const block *const *)a->hidden + start, count,
                    tile + 1 == last && next ? next : tile_at(down, tile + 1), terms);
            for (int r = 0; r < count; r++) {
                UNROLLED for (int i = 0; i < TILE; i += LANES)
                    store(terms[r] + i, clamp(without_nan(load(terms[r] + i) * a->gates[start + r]), 0x1p24f));
                add_terms(terms[r], totals + (size_t)a->rows[start + r] * down->rows + tile * TILE);
            }
        }
    }
}

INLINE void embed_bits(const int bits, const matrix *m, int row, float factor, float *out) {
    int strip = row % TILE / LANES, lane = row % LANES;
    int zero = wants_signed(bits) ? 0 : 1 << zero_point_bits(bits);
    bytes table = table_for(m);
    const uint8_t *group = tile_at(m, row / TILE);
    for (int column = 0; column < m->columns; column += GROUP, group += group_bytes(bits)) {
        float values[GROUP];
        UNROLLED for (int pair = 0; pair < 4; pair++) {
            bytes weights[2];
            uint8_t codes[2][LANES][4];
            decode(bits, group + 2 * TILE + strip * sizeof(bytes), pair, table, weights);
            memcpy(codes, weights, sizeof codes);
            for (int i = 0; i < 8; i++) values[8 * pair + i] = (int8_t)(codes[i / 4][lane][i % 4] - zero);
        }
        float scale = load_halves(group + 2 * strip * LANES)[lane];
        for (int i = 0; i < GROUP; i += LANES)
            store(out + column + i, settle(load(values + i) * scale * factor));
    }
}

static void embed(const matrix *m, int row, float factor, float *out) {
    switch (m->bits) {
    case 4: embed_bits(4, m, row, factor, out); break;
    case 5: embed_bits(5, m, row, factor, out); break;
    case 6: embed_bits(6, m, row, factor, out); break;
    default: embed_bits(8, m, row, factor, out);
    }
}
