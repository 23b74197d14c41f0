/* Products of whole matrices, and the two halves of an expert. */
#pragma once

enum { ROWS_PER_PASS = 96 }; /* activations that share one reading of a tile */

static void multiply(const matrix *m, int first, int last, const block *x, size_t x_stride, int rows, float factor,
                     int add, float *out, size_t stride) {
    const form *f = form_of(m);
    const block *inputs[ROWS_PER_PASS];
    _Alignas(64) float results[ROWS_PER_PASS][TILE];
    for (int start = 0; start < rows; start += ROWS_PER_PASS) {
        int count = smaller(ROWS_PER_PASS, rows - start);
        for (int r = 0; r < count; r++) inputs[r] = x + (start + r) * x_stride;
        for (int tile = first; tile < last; tile++) {
            product(f, m, tile, inputs, start, count, tile_at(m, tile + 1), results);
            for (int r = 0; r < count; r++)
                UNROLLED for (int i = 0; i < TILE; i += LANES) {
                    float *to = out + (start + r) * stride + tile * TILE + i;
                    floats y = load(results[r] + i) * factor;
                    store(to, settle(add ? load(to) + y : y));
                }
        }
    }
}

INLINE floats gated(const expert *e, floats gate, floats up) {
    gate = without_nan(gate);
    if (e->gelu) return settle(gelu(settle(gate)) * up);
    if (!(e->limit > 0)) return settle(silu(gate) * up);
    gate = lesser(settle(gate), splat(e->limit));
    up = clamp(without_nan(up), e->limit) + (e->plain_up ? 0.0f : 1.0f);
    return settle(gate / (1.0f + exponential(-(gate * e->steepness))) * up);
}

/* The first half of an expert: hidden = quantize(gated(gate x, up x)). A tile makes one block. */
static void expand(const assignment *a, int first, int last, const uint8_t *next) {
    const matrix *gate = &a->weights->gate, *up = &a->weights->up;
    const form *gate_form = form_of(gate), *up_form = form_of(up);
    _Alignas(64) float gates[ROWS_PER_PASS][TILE], ups[ROWS_PER_PASS][TILE];
    for (int start = 0; start < a->count; start += ROWS_PER_PASS) {
        int count = smaller(ROWS_PER_PASS, a->count - start);
        for (int tile = first; tile < last; tile++) {
            product(gate_form, gate, tile, a->inputs + start, start, count, tile_at(up, tile), gates);
            product(up_form, up, tile, a->inputs + start, start, count,
                    tile + 1 == last && next ? next : tile_at(gate, tile + 1), ups);
            for (int r = 0; r < count; r++) {
                floats hidden[GROUP_VECTORS];
                UNROLLED for (int v = 0; v < GROUP_VECTORS; v++)
                    hidden[v] = gated(a->weights, load(gates[r] + v * LANES), load(ups[r] + v * LANES));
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
    const form *f = form_of(down);
    _Alignas(64) float terms[ROWS_PER_PASS][TILE];
    for (int start = 0; start < a->count; start += ROWS_PER_PASS) {
        int count = smaller(ROWS_PER_PASS, a->count - start);
        for (int tile = first; tile < last; tile++) {
            product(f, down, tile, (const block *const *)a->hidden + start, start, count,
                    tile + 1 == last && next ? next : tile_at(down, tile + 1), terms);
            for (int r = 0; r < count; r++) {
                UNROLLED for (int i = 0; i < TILE; i += LANES)
                    store(terms[r] + i, clamp(without_nan(load(terms[r] + i) * a->gates[start + r]), 0x1p24f));
                add_terms(terms[r], totals + (size_t)a->rows[start + r] * down->rows + tile * TILE);
            }
        }
    }
}
