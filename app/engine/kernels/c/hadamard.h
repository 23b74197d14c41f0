/* The Walsh-Hadamard transform, for matrices whose weights were rotated before they were quantized. */
#pragma once

/* Sums and differences of the values that are 1 apart, then 2, 4 and so on. */
static void butterflies(float *x, int size) {
    for (int start = 0; start < size; start += LANES)
        UNROLLED for (int apart = 1; apart < LANES; apart *= 2)
            UNROLLED for (int pair = 0; pair < LANES / 2; pair++) {
                float *at = x + start + pair / apart * 2 * apart + pair % apart, a = at[0], b = at[apart];
                at[0] = a + b;
                at[apart] = a - b;
            }
    for (int apart = LANES; apart < size; apart *= 2)
        for (int start = 0; start < size; start += 2 * apart)
            for (float *at = x + start; at < x + start + apart; at += LANES) {
                floats a = load(at), b = load(at + apart);
                store(at, a + b);
                store(at + apart, a - b);
            }
}

static void transform(const hadamard *h, int first, const block *x, block *out) {
    _Alignas(64) float values[MAX_HADAMARD];
    for (int i = 0; i < h->size; i += LANES) {
        const block *from = x + h->order[(first + i) / GROUP];
        floats codes = to_floats(load_small((const uint8_t *)from->codes + i % GROUP));
        store(values + i, codes * from->scale * load(h->factors + first + i));
    }
    butterflies(values, h->size);
    for (int i = 0; i < h->size; i += LANES) store(values + i, settle(load(values + i)));
    quantize(values, h->size / GROUP, out + first / GROUP);
}

static void transform_back(const hadamard *h, int columns, float *x) {
    for (int first = 0; first < columns; first += h->size) butterflies(x + first, h->size);
    for (int i = 0; i < columns; i += LANES) store(x + i, settle(load(x + i) * load(h->factors + i)));
}
