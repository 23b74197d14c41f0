/* Kernels on a single row of floats. */
#pragma once

/* Reads nothing beyond `width`. */
static float sum_of_squares(const float *x, int width) {
    floats squares[SUM_VECTORS] = {0};
    float tail[SUM_LANES] = {0};
    int whole = width - width % SUM_LANES;
    if (whole < width) memcpy(tail, x + whole, (width - whole) * sizeof *x);
    for (int i = 0; i < width; i += SUM_LANES)
        UNROLLED for (int v = 0; v < SUM_VECTORS; v++) {
            floats part = load((i < whole ? x + i : tail) + v * LANES);
            squares[v] += part * part;
        }
    return fold(squares);
}

INLINE float inverse_rms(const float *x, int width, float epsilon) {
    return 1.0f / __builtin_sqrtf(sum_of_squares(x, width) / (float)width + epsilon);
}

static void normalize(const float *x, const float *weight, int width, float epsilon, float *out) {
    float inverse = inverse_rms(x, width, epsilon);
    for (int i = 0; i < round_up(width, GROUP); i += LANES)
        store(out + i, settle(load(x + i) * inverse * load(weight + i)));
}

/* The same in place, for a head, which has neighbours instead of padding. */
static void normalize_part(float *x, const float *weight, int width, float epsilon) {
    float inverse = inverse_rms(x, width, epsilon);
    int i = 0;
    for (; i + LANES <= width; i += LANES) store(x + i, settle(load(x + i) * inverse * load(weight + i)));
    for (; i < width; i++) x[i] = settle_one(x[i] * inverse * weight[i]);
}

static void activate(int function, const float *gates, const float *x, int count, float *out) {
    for (int i = 0; i < count; i += LANES) {
        floats g = load(gates + i), positive = choose(g > 0, g, (floats){0});
        floats opening = function == SILU      ? silu(g)
                         : function == SIGMOID ? sigmoid(g)
                         : function == GELU    ? gelu(settle(g))
                                               : positive * positive;
        store(out + i, settle(opening * load(x + i)));
    }
}

static void add(const float *y, int count, float factor, float *x) {
    for (int i = 0; i < count; i += LANES) store(x + i, settle((load(x + i) + load(y + i)) * factor));
}

/* cap * tanh(x / cap) */
static void soft_cap(float cap, int count, float *x) {
    for (int i = 0; i < count; i += LANES) {
        floats power = exponential(without_nan(load(x + i) * (2.0f / cap)));
        store(x + i, settle((power - 1.0f) / (power + 1.0f) * cap));
    }
}

static void quantize(const float *x, int groups, block *out) {
    for (int g = 0; g < groups; g++) {
        floats group[GROUP_VECTORS];
        UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) group[v] = load(x + g * GROUP + v * LANES);
        quantize_group(group, out + g);
    }
}

static void exponentiate(float *x, int count) {
    int i = 0;
    for (; i + LANES <= count; i += LANES) store(x + i, exponential(without_nan(load(x + i))));
    for (; i < count; i++) x[i] = exponential(without_nan(splat(x[i])))[0];
}

/* Several experts at once, because each sum must wait for its own last addition. */
INLINE void score_some(const int together, const float *router, int width, const float *x, float *logits) {
    floats sums[4][SUM_VECTORS] = {0};
    for (int i = 0; i < width; i += SUM_LANES)
        UNROLLED for (int e = 0; e < together; e++)
            UNROLLED for (int v = 0; v < SUM_VECTORS; v++)
                sums[e][v] += load(x + i + v * LANES) * load(router + (size_t)e * width + i + v * LANES);
    UNROLLED for (int e = 0; e < together; e++) logits[e] = settle_one(fold(sums[e]));
}

static void score_experts(const float *router, int count, int width, const float *x, float *logits) {
    int e = 0;
    for (; e + 4 <= count; e += 4) score_some(4, router + (size_t)e * width, width, x, logits + e);
    for (; e < count; e++) score_some(1, router + (size_t)e * width, width, x, logits + e);
}

static void add_totals(const int64_t *totals, int count, float factor, float *x) {
    for (int i = 0; i < count; i += LANES) {
        float sums[LANES];
        for (int lane = 0; lane < LANES; lane++) sums[lane] = (float)totals[i + lane];
        store(x + i, settle(load(x + i) + load(sums) * 0x1p-24f * factor));
    }
}

/* Four streams at once, which is as fast as a core reads. `count` is a multiple of 256. */
static void read_through(const uint8_t *memory, size_t count) {
    bytes seen = {0};
    for (size_t at = 0; at < count / 4; at += CACHE_LINE)
        UNROLLED for (int stream = 0; stream < 4; stream++) {
            const uint8_t *line = memory + stream * (count / 4) + at;
            UNROLLED for (size_t i = 0; i < CACHE_LINE; i += sizeof(bytes)) seen ^= load_bytes(line + i);
        }
    __asm__ volatile("" : : "m"(seen));
}
