/* The product of one tile of weights with rows of quantized activations. A lane is one row of the matrix, so
   no sum ever crosses lanes, and the vector width cannot change a result.

   Each group is unpacked once, and then all rows pass by it. So the weights are read once and in order
   for any number of rows, and a few rows cost little more than one. */
#pragma once

enum {
    NEAREST_AHEAD = 4096, FARTHEST_AHEAD = 16384, /* bytes between what is read and what is fetched from memory */
    RUN = 8,                                      /* groups whose indexes are prepared together */
    MOST_ROWS = MAX_ROWS < 2 ? 2 : MAX_ROWS,
};

INLINE ints minus_halves_of(const block *x) { return (ints){0} + four_codes((const int8_t *)x->minus_halves); }

/* What `dot` leaves to be added for the zero point or for complemented weights, in one term of the product. */
INLINE ints correction(FORM, const unpacked *w, const block *x, int term) {
    const int zero = zero_point(THIS_FORM);
    if (!zero) return (ints){0} + (range == 8 && DOT_COMPLEMENTS ? x->minus_negatives : 0);
    if (has_split_factors(THIS_FORM)) return multiply_pairs(minus_halves_of(x), (ints)((words)w->both_factors * (uint16_t)zero));
    if (scaling == SIXTEENS) return multiply_pairs(minus_halves_of(x), (ints){0} + (zero << 16 * term));
    return in_register((ints){0} + x->minus_sum) * zero;
}

INLINE floats offset_term(FORM, const unpacked *w, const block *x) {
    ints minus = scaling == SPLIT_OFFSETS ? multiply_pairs(minus_halves_of(x), w->both_offset_factors)
                                          : (ints){0} + x->minus_sum;
    return w->offset * (to_floats(minus) * x->scale);
}

/* Where `dot` cannot apply Q2_K's factors, several rows gain from having them in the weights, which still fit 6 bits. */
INLINE int folds_factors(FORM) { return scaling == SPLIT_OFFSETS && !DOT_TAKES_FACTOR; }
INLINE void fold_factors(unpacked *w) {
    UNROLLED for (int quad = 0; quad < 8; quad++)
        w->quads[quad] = (bytes)((words)w->quads[quad] * (words)as_pair(w->factors[quad / 4], w->factors[quad / 4]));
}

/* Adds group `g` to the results of some rows and strips. With `is_direct` it unpacks each weight as it is
   needed, and otherwise `w` is ready. */
INLINE void add_group(FORM, const int permutes, const int is_direct, const int rows, const int strips,
                      const decoder *d, const cursor *at, int strip, unpacked *w, const block *const *x, size_t g,
                      float *out) {
    const int folded = folds_factors(THIS_FORM) && !is_direct, weight_bits = folded ? 6 : range;
    const int is_split = has_split_factors(THIS_FORM) && !folded, terms = scaling == SIXTEENS ? 2 : 1;
    const int is_narrow = sums_are_narrow(weight_bits);
    const int pairs = is_split || terms == 2 || (is_narrow && weight_bits == 5) ? 2 : 4; /* in one sum */
    const int scales_later = is_narrow || (is_split && !DOT_TAKES_FACTOR);
    const block *b[MOST_ROWS];
    ints dots[MOST_ROWS][STRIPS], sums[MOST_ROWS][STRIPS];
    floats results[MOST_ROWS][STRIPS];
#define EACH_ROW UNROLLED for (int r = 0; r < rows; r++)
#define EACH_STRIP UNROLLED for (int s = 0; s < strips; s++)
#define FACTOR (is_split ? w[s].factors[first / 2] : (ints){0} + 0x10001)
    EACH_ROW b[r] = x[r] + g;
    if (is_direct) EACH_STRIP unpack_factors(THIS_FORM, at, strip + s, w + s);
    UNROLLED for (int first = 0; first < 4; first += pairs) {
        const int starts_term = !first || terms == 2, ends_term = first + pairs == 4 || terms == 2;
        EACH_ROW EACH_STRIP
            sums[r][s] = scales_later ? (ints){0} : starts_term ? correction(THIS_FORM, w + s, b[r], first / 2) : dots[r][s];
        UNROLLED for (int pair = first; pair < first + pairs; pair++)
            EACH_STRIP {
                if (is_direct) unpack_pair(THIS_FORM, permutes, d, at, strip + s, pair, w + s);
                EACH_ROW sums[r][s] = dot(weight_bits, sums[r][s], w[s].quads + 2 * pair, b[r]->codes + 8 * pair, FACTOR);
            }
        EACH_STRIP {
            if (is_direct && ends_term) unpack_scales(THIS_FORM, d, at, strip + s, w + s);
            EACH_ROW {
                ints sum = sums[r][s];
                if (scales_later) {
                    sum = is_narrow ? widen_sums(sum, FACTOR) : range <= 3 ? multiply_shorts(sum, FACTOR) : sum * FACTOR;
                    sum += starts_term ? correction(THIS_FORM, w + s, b[r], first / 2) : dots[r][s];
                }
                dots[r][s] = sum;
                if (!ends_term) continue;
                float *to = out + r * TILE + s * LANES;
                floats term = to_floats(sum) * (w[s].scales[terms == 2 && first] * b[r]->scale);
                if (has_offsets(THIS_FORM)) term += offset_term(THIS_FORM, w + s, b[r]);
                results[r][s] = (terms == 2 && first ? results[r][s] : load(to)) + term;
                if (first + pairs == 4) store(to, results[r][s]);
            }
        }
    }
#undef FACTOR
#undef EACH_STRIP
#undef EACH_ROW
}

/* Into the second-level cache, which can wait for more lines at once than the first. */
INLINE void fetch(uintptr_t start, const size_t size) {
    UNROLLED for (size_t on = 0; on < size; on += CACHE_LINE) __builtin_prefetch((const void *)(start + on), 0, 2);
}

/* Whether four rows go in two pairs, because unpacking plain nibbles again costs less than storing them. */
INLINE int unpacks_twice(FORM) { return bits == 4 && sums_are_narrow(range); }

/* `direct_rows` at a time take the weights as they are unpacked. If it is 0, a group is unpacked first. */
INLINE void tile_product(FORM, const int permutes, const int direct_rows, const matrix *m, const uint8_t *tile,
                         const block *const *x, int count, const uint8_t *next, float (*restrict out)[TILE]) {
    const size_t size = group_bytes(bits, scaling, index_bits), groups = m->columns / GROUP, whole = tile_bytes(m);
    const size_t distance = whole < NEAREST_AHEAD ? NEAREST_AHEAD : whole > FARTHEST_AHEAD ? FARTHEST_AHEAD : whole;
    const uintptr_t end = (uintptr_t)tile + whole;
    const int strips = direct_rows == 1 && LANES == 8 ? 1 : STRIPS;
    const decoder d = decoder_of(THIS_FORM, m);
    words prepared[RUN][TILE_STRIPS][4];
    cursor at = {tile};
    for (size_t g = 0; g < groups; g++, at.group += size) {
        if (g % RUN == 0) prepare_run(THIS_FORM, permutes, &d, at, smaller(RUN, (int)(groups - g)), prepared);
        uintptr_t ahead = (uintptr_t)at.group + distance;
        if (ahead >= end) ahead += (uintptr_t)next - end;
        fetch(ahead, size);
        if (!at.left) fetch(ahead + size, header_bytes(scaling));
        enter_group(scaling, &at, d.span);
        at.prepared = prepared[g % RUN];
        UNROLLED_STRIPS for (int strip = 0; strip < TILE_STRIPS; strip += strips) {
            unpacked w[STRIPS];
            float *to = out[0] + strip * LANES;
            if (direct_rows) {
                const int rows = direct_rows == 2 && unpacks_twice(THIS_FORM) ? count : direct_rows;
                for (int r = 0; r < rows; r += direct_rows) {
                    cursor again = at;
                    /* Hides that these are the same weights, or the compiler would store them after all. */
                    if (direct_rows == 2 && unpacks_twice(THIS_FORM)) __asm__ volatile("" : "+r"(again.group));
                    add_group(THIS_FORM, permutes, 1, direct_rows, strips, &d, &again, strip, w, x + r, g, to + r * TILE);
                }
                continue;
            }
            UNROLLED for (int s = 0; s < strips; s++) {
                unpack_strip(THIS_FORM, permutes, &d, &at, strip + s, w + s);
                if (folds_factors(THIS_FORM)) fold_factors(w + s);
            }
            const block *const *row = x, *const *last = x + count;
            for (; MAX_ROWS > 1 && last - row >= MAX_ROWS; row += MAX_ROWS, to += MAX_ROWS * TILE)
                add_group(THIS_FORM, 0, 0, MAX_ROWS, strips, &d, &at, strip, w, row, g, to);
            for (; row < last; row++, to += TILE) add_group(THIS_FORM, 0, 0, 1, strips, &d, &at, strip, w, row, g, to);
        }
    }
}

typedef void product_function(const matrix *m, const uint8_t *tile, const block *const *x, int count,
                              const uint8_t *next, float (*out)[TILE]);

/* Two rows have code of their own, unless looking up the weights costs far more than storing them. */
INLINE void any_product(FORM, const int is_single, const matrix *m, const uint8_t *tile, const block *const *x,
                        int count, const uint8_t *next, float (*out)[TILE]) {
    if (!is_single && !index_bits && LANES > 4 && (count == 2 || (count == 4 && unpacks_twice(THIS_FORM))))
        tile_product(THIS_FORM, 0, 2, m, tile, x, count, next, out);
    else if (index_bits && 1 << index_bits <= PERMUTED_ENTRIES && can_permute())
        tile_product(THIS_FORM, 1, is_single, m, tile, x, count, next, out);
    else tile_product(THIS_FORM, 0, is_single, m, tile, x, count, next, out);
}

/* A function for each form keeps the compiler's time and the registers' allocation in bounds. */
#define NAME(prefix, bits, scaling, index_bits, range) prefix##_##bits##scaling##index_bits##_##range
#define DEFINE_PRODUCT(prefix, is_single, ...) \
    static void NAME(prefix, __VA_ARGS__)(const matrix *m, const uint8_t *tile, const block *const *x, int count, \
                                          const uint8_t *next, float(*out)[TILE]) { \
        any_product(__VA_ARGS__, is_single, m, tile, x, count, next, out); \
    }
#define DEFINE_PRODUCTS(...) DEFINE_PRODUCT(by_row, 1, __VA_ARGS__) DEFINE_PRODUCT(by_rows, 0, __VA_ARGS__)
EACH_FORM(DEFINE_PRODUCTS)

typedef struct {
    int bits, scaling, index_bits, range;
    product_function *by_row, *by_rows;
} form;

#define LIST_FORM(...) {__VA_ARGS__, NAME(by_row, __VA_ARGS__), NAME(by_rows, __VA_ARGS__)},
static const form forms[] = {EACH_FORM(LIST_FORM)};
#undef LIST_FORM
#undef DEFINE_PRODUCTS
#undef DEFINE_PRODUCT
#undef NAME

static const form *form_of(const matrix *m) {
    const form *f = forms;
    while (!is_form_of(f->bits, f->scaling, f->index_bits, f->range, m)) f++;
    return f;
}

/* `x` are the rows from number `start` on. `next` is the tile that will be read after this one. */
static void product(const form *f, const matrix *m, int tile, const block *const *x, int start, int count,
                    const uint8_t *next, float (*out)[TILE]) {
    if (m->sums && tile < m->placed_tiles) {
        /* A sum from zero is never -0, but a graphics card may leave the first addition out. */
        for (int r = 0; r < count; r++)
            UNROLLED for (int i = 0; i < TILE; i += LANES) store(out[r] + i, load(sums_at(m, tile, start + r) + i) + 0.0f);
    } else {
        for (int r = 0; r < count; r++)
            UNROLLED for (int i = 0; i < TILE; i += LANES) store(out[r] + i, (floats){0});
        (count == 1 ? f->by_row : f->by_rows)(m, tile_at(m, tile), x, count, next, out);
    }
    for (int r = 0; m->bias && r < count; r++)
        for (int i = 0; i < TILE; i += LANES) store(out[r] + i, load(out[r] + i) + load(m->bias + tile * TILE + i));
}

static void embed(const matrix *m, int row, float factor, float *out) {
    const form *f = form_of(m);
    embed_row(f->bits, f->scaling, f->index_bits, f->range, m, row, factor, out);
}
