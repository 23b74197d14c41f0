/* Gated delta layers: a short causal filter, then a matrix for each head that is corrected by every row. */
#pragma once

/* In place, for the channels first..last-1. */
static void convolve(const recurrence *d, int first, int last, float *x, int rows) {
    size_t stride = channels(d);
    for (int r = 0; r < rows; r++, x += recurrence_width(d))
        for (int i = first; i < last; i += LANES) {
            floats sum = {0};
            for (int tap = 0; tap < d->taps; tap++) {
                floats value = load(tap + 1 < d->taps ? d->history + tap * stride + i : x + i);
                if (tap) store(d->history + (tap - 1) * stride + i, value);
                sum += value * load(d->filters + tap * stride + i);
            }
            store(x + i, silu(settle(sum)));
        }
}

/* ln(1 + exp(x)), by way of the series of atanh at no more than a third. */
static float softplus(float x) {
    float small = exponential(-magnitude(splat(x)))[0], z = small / (2.0f + small), series = 0;
    for (int n = 15; n > 0; n -= 2) series = series * (z * z) + 1.0f / (float)n;
    return (x > 0 ? x : 0.0f) + 2.0f * z * series;
}

static void to_unit_length(const float *x, int size, float factor, float *out) {
    float inverse = 1.0f / __builtin_sqrtf(sum_of_squares(x, size) + 1e-6f) * factor;
    for (int i = 0; i < size; i += LANES) store(out + i, load(x + i) * inverse);
}

/* For `span` vectors of the state's columns. */
INLINE void correct_columns(const int span, const recurrence *d, float *state, const float *query, const float *key,
                            const float *value, float decay, float strength, float *out) {
    floats recalled[4] = {0}, change[4], results[4] = {0};
    for (int i = 0; i < d->key_size; i++)
        UNROLLED for (int v = 0; v < span; v++) recalled[v] += load(state + i * d->value_size + v * LANES) * key[i];
    UNROLLED for (int v = 0; v < span; v++) change[v] = settle((load(value + v * LANES) - recalled[v] * decay) * strength);
    for (int i = 0; i < d->key_size; i++)
        UNROLLED for (int v = 0; v < span; v++) {
            float *place = state + i * d->value_size + v * LANES;
            floats corrected = load(place) * decay + change[v] * key[i];
            store(place, corrected);
            results[v] += corrected * query[i];
        }
    UNROLLED for (int v = 0; v < span; v++) store(out + v * LANES, settle(results[v]));
}

static void recur(const recurrence *d, int head, const float *x, int rows, float *out) {
    int key_head = d->tiled ? head % d->key_heads : head / (d->value_heads / d->key_heads);
    int keys = d->key_heads * d->key_size, size = d->value_size;
    float *state = d->state + (size_t)head * d->key_size * size;
    _Alignas(64) float query[MAX_HEAD_SIZE], key[MAX_HEAD_SIZE];
    out += head * size;
    for (int r = 0; r < rows; r++, x += recurrence_width(d), out += round_up(d->value_heads * size, GROUP)) {
        to_unit_length(x + key_head * d->key_size, d->key_size, 1.0f / __builtin_sqrtf((float)d->key_size), query);
        to_unit_length(x + keys + key_head * d->key_size, d->key_size, 1.0f, key);
        float strength = sigmoid(splat(x[channels(d) + head]))[0];
        float step = softplus(settle_one(x[channels(d) + round_up(d->value_heads, GROUP) + head] + d->biases[head]));
        /* At most 1, whatever the weights, so that the state stays finite. */
        float decay = exponential(-magnitude(settle(splat(d->rates[head] * step))))[0];
        const float *value = x + 2 * keys + head * size;
        int i = 0;
        for (; i + 4 * LANES <= size; i += 4 * LANES)
            correct_columns(4, d, state + i, query, key, value + i, decay, strength, out + i);
        for (; i < size; i += LANES) correct_columns(1, d, state + i, query, key, value + i, decay, strength, out + i);
    }
}
