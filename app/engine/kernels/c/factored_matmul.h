/* Products of the factored forms. One row takes each group as it is unpacked. Several rows share a run of
   groups that is unpacked once, so that a form needs little code of its own. */
#pragma once

enum { RUN = 8 }; /* groups that are unpacked together, and stay in the first-level cache */

#ifndef multiply_shorts
#define multiply_shorts(a, b) ((a) * (b))
#endif
#ifndef can_permute
#define can_permute() 0
#endif

INLINE ints minus_sum_of(const int halves, const block *x, int half) {
    ints all = (ints){0} + x->minus_sum, front = (ints){0} + x->minus_front;
    return halves == 1 ? all : half ? all - front : front;
}

/* Adds one group to the results of some rows and strips. */
INLINE void add_unpacked(KIND, const int rows, const int strips, const unpacked *w, const block *const *x, int g,
                         floats (*results)[STRIPS]) {
    const int zero = zero_point_of(range, halves, offsets);
    ints dots[MAX_ROWS][STRIPS];
    UNROLLED for (int half = 0; half < halves; half++) {
        ints sums[MAX_ROWS][STRIPS];
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int s = 0; s < strips; s++)
                sums[r][s] = sums_in_pairs(range) ? (ints){0} : minus_sum_of(halves, x[r] + g, half) * zero;
        UNROLLED for (int pair = 4 / halves * half; pair < 4 / halves * (half + 1); pair++)
            UNROLLED for (int r = 0; r < rows; r++)
                UNROLLED for (int s = 0; s < strips; s++)
                    sums[r][s] = dot8(range, sums[r][s], w[s].quads + 2 * pair, x[r][g].codes + 8 * pair);
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int s = 0; s < strips; s++) {
                ints dot = sums[r][s];
                if (sums_in_pairs(range)) dot = join_pairs(dot) + minus_sum_of(halves, x[r] + g, half) * zero;
                if (halves == 2) dot = range == 2 ? multiply_shorts(dot, w[s].factors[half]) : dot * w[s].factors[half];
                dots[r][s] = half ? dots[r][s] + dot : dot;
            }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int s = 0; s < strips; s++) {
            const block *b = x[r] + g;
            floats term = to_floats(dots[r][s]) * (w[s].scale * b->scale);
            if (offsets) {
                ints minus = minus_sum_of(offsets, b, 0);
                if (offsets == 2)
                    minus = multiply_shorts(minus, w[s].offset_factors[0]) +
                            multiply_shorts(minus_sum_of(offsets, b, 1), w[s].offset_factors[1]);
                term += w[s].offset * (to_floats(minus) * b->scale);
            }
            results[r][s] += term;
        }
}

INLINE void factored_by_row(FORM, KIND, const int permutes, const matrix *m, const uint8_t *tile, const block *x,
                            const uint8_t *next, float *out) {
    const int zero = zero_point_of(range, halves, offsets);
    const size_t size = factored_group_bytes(bits, scaling, index_bits);
    floats results[TILE_STRIPS][STRIPS] = {0};
    bytes table = table_with(m, zero);
    const uint8_t *end = tile + tile_bytes(m);
    words prepared[RUN][TILE_STRIPS][4];
    cursor at = {tile};
    for (int g = 0, groups = m->columns / GROUP; g < groups; g++, at.group += size, x++) {
        if (g % RUN == 0) prepare_run(bits, scaling, index_bits, permutes, m, at, smaller(RUN, groups - g), prepared);
        uintptr_t ahead = (uintptr_t)at.group + READ_AHEAD;
        if (ahead >= (uintptr_t)end) ahead += (uintptr_t)next - (uintptr_t)end;
        UNROLLED for (size_t on = 0; on < size + header_bytes(scaling); on += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + on));
        enter_factored_group(scaling, &at, m->span);
        UNROLLED_STRIPS for (int s = 0; s < TILE_STRIPS; s++) {
            unpacked w;
            const block *own = x;
            /* Hides that every strip reads the same activations, or the compiler would spill copies of them. */
            if (LANES < 16) __asm__("" : "+r"(own) : "r"(s));
            unpack_strip(bits, scaling, index_bits, permutes, zero, m, &at, s, table, prepared[g % RUN][s], &w);
            if (scaling == SPLIT_OFFSETS) add_unpacked(2, 2, 2, 1, 1, &w, &own, 0, results + s);
            else add_unpacked(range, halves, offsets, 1, 1, &w, &own, 0, results + s);
        }
    }
    for (int s = 0; s < TILE_STRIPS; s++) store(out + s * LANES, results[s][0]);
}

/* Where a code times its factor fits in 6 bits, several rows gain from multiplying them once. */
INLINE void fold_factors(unpacked *w) {
    UNROLLED for (int quad = 0; quad < 8; quad++) {
        ints factor = w->factors[quad / 4];
        w->quads[quad] = (bytes)((words)w->quads[quad] * (words)(factor | factor << 16));
    }
}

INLINE void unpack_run(FORM, KIND, const int permutes, const matrix *m, cursor *place, int groups,
                       unpacked (*out)[TILE_STRIPS]) {
    const int zero = zero_point_of(range, halves, offsets);
    bytes table = table_with(m, zero);
    cursor at = *place;
    words prepared[RUN][TILE_STRIPS][4];
    prepare_run(bits, scaling, index_bits, permutes, m, at, groups, prepared);
    for (int g = 0; g < groups; g++, at.group += factored_group_bytes(bits, scaling, index_bits)) {
        enter_factored_group(scaling, &at, m->span);
        UNROLLED_STRIPS for (int s = 0; s < TILE_STRIPS; s++) {
            unpack_strip(bits, scaling, index_bits, permutes, zero, m, &at, s, table, prepared[g][s], &out[g][s]);
            if (scaling == SPLIT_OFFSETS) fold_factors(&out[g][s]);
        }
    }
    *place = at;
}

/* Unpacked groups, and where the weights that follow them are. */
typedef struct {
    unpacked weights[RUN][TILE_STRIPS];
    int first, groups;
    uintptr_t ahead, ahead_end;
} unpacked_run;

INLINE void add_run_to(KIND, const int rows, unpacked_run *run, const block *const *x, float (*out)[TILE]) {
    const block *inputs[MAX_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) inputs[r] = x[r] + run->first;
    uintptr_t ahead = run->ahead;
    for (int strip = 0; strip < TILE_STRIPS; strip += STRIPS) {
        floats results[MAX_ROWS][STRIPS];
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int s = 0; s < STRIPS; s++) results[r][s] = load(out[r] + (strip + s) * LANES);
        for (int g = 0; g < run->groups; g++) {
            if (ahead < run->ahead_end)
                UNROLLED for (int line = 0; line < LANES * STRIPS / 8; line++, ahead += CACHE_LINE)
                    __builtin_prefetch((const void *)ahead, 0, 2);
            add_unpacked(range, halves, offsets, rows, STRIPS, run->weights[g] + strip, inputs, g, results);
        }
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int s = 0; s < STRIPS; s++) store(out[r] + (strip + s) * LANES, results[r][s]);
    }
    run->ahead = ahead;
}

INLINE void add_run(KIND, unpacked_run *run, const block *const *x, int count, float (*out)[TILE]) {
    int r = 0;
    for (; r + MAX_ROWS <= count; r += MAX_ROWS) add_run_to(range, halves, offsets, MAX_ROWS, run, x + r, out + r);
    for (; r + 2 <= count; r += 2) add_run_to(range, halves, offsets, 2, run, x + r, out + r);
    if (r < count) add_run_to(range, halves, offsets, 1, run, x + r, out + r);
}

#define DEFINE_KIND(range, halves, offsets) \
    static void add_run_##range##halves##offsets(unpacked_run *run, const block *const *x, int count, \
                                                     float(*out)[TILE]) { \
        add_run(range, halves, offsets, run, x, count, out); \
    }
DEFINE_KIND(2, 1, 0) DEFINE_KIND(2, 2, 0) DEFINE_KIND(6, 1, 0) DEFINE_KIND(6, 1, 1)
DEFINE_KIND(6, 1, 2) DEFINE_KIND(7, 1, 0) DEFINE_KIND(7, 2, 0) DEFINE_KIND(8, 1, 0)
#undef DEFINE_KIND

/* Each form, and then its kind. formats.py allows just these, with tables that fit their range. */
#define EACH_FORM(X) \
    X(1, SHARED, 0, 2, 1, 0) X(2, SHARED, 0, 2, 1, 0) X(4, SHARED, 0, 8, 1, 0) \
    X(4, SHARED_OFFSETS, 0, 6, 1, 1) X(5, SHARED_OFFSETS, 0, 6, 1, 1) \
    X(4, FACTORS, 0, 8, 1, 0) X(3, SPLIT_FACTORS, 0, 2, 2, 0) X(2, SPLIT_OFFSETS, 0, 6, 1, 2) \
    X(3, FACTORS, 8, 6, 1, 0) X(3, FACTORS, 9, 6, 1, 0) X(2, FACTORS, 8, 7, 1, 0) \
    X(2, SPLIT_ODD, 9, 7, 2, 0) X(2, SPLIT_ODD, 10, 7, 2, 0) \
    X(1, ODD_IN_INDEXES, 11, 6, 1, 0) X(1, SPLIT_ODD, 11, 7, 2, 0)

#define DEFINE_FORM(bits, scaling, index_bits, ...) \
    static void by_row_##bits##scaling##index_bits(const matrix *m, const uint8_t *tile, const block *x, \
                                                   const uint8_t *next, float *out) { \
        if (index_bits && can_permute()) \
            factored_by_row(bits, scaling, index_bits, __VA_ARGS__, !!index_bits, m, tile, x, next, out); \
        else factored_by_row(bits, scaling, index_bits, __VA_ARGS__, 0, m, tile, x, next, out); \
    } \
    static void unpack_##bits##scaling##index_bits(const matrix *m, cursor *at, unpacked_run *run) { \
        if (index_bits && can_permute()) \
            unpack_run(bits, scaling, index_bits, __VA_ARGS__, !!index_bits, m, at, run->groups, run->weights); \
        else unpack_run(bits, scaling, index_bits, __VA_ARGS__, 0, m, at, run->groups, run->weights); \
    }
EACH_FORM(DEFINE_FORM)
#undef DEFINE_FORM

typedef struct {
    int bits, scaling, index_bits, range, halves, offsets;
    void (*by_row)(const matrix *m, const uint8_t *tile, const block *x, const uint8_t *next, float *out);
    void (*unpack)(const matrix *m, cursor *at, unpacked_run *run);
    void (*add_run)(unpacked_run *run, const block *const *x, int count, float (*out)[TILE]);
} factored_form;

#define LIST_FORM(bits, scaling, index_bits, range, halves, offsets) \
    {bits, scaling, index_bits, range, halves, offsets, by_row_##bits##scaling##index_bits, \
     unpack_##bits##scaling##index_bits, add_run_##range##halves##offsets},
static const factored_form factored_forms[] = {EACH_FORM(LIST_FORM)};
#undef LIST_FORM

static const factored_form *form_of(const matrix *m) {
    const factored_form *form = factored_forms;
    while (form->scaling != m->scaling || form->bits != m->bits || form->index_bits != m->index_bits) form++;
    return form;
}

static __attribute__((noinline)) void factored_product(const matrix *m, const uint8_t *tile, const block *const *x,
                                                       int count, const uint8_t *next, float (*out)[TILE]) {
    const factored_form *form = form_of(m);
    /* Storing the unpacked weights costs more than unpacking plain codes a few times. */
    if (count <= (m->index_bits ? 1 : 3)) {
        for (int r = 0; r < count; r++) form->by_row(m, tile, x[r], next, out[r]);
        return;
    }
    memset(out, 0, count * sizeof *out);
    unpacked_run run;
    run.ahead = (uintptr_t)next;
    cursor at = {tile};
    for (run.first = 0; run.first < m->columns / GROUP; run.first += RUN) {
        run.groups = smaller(RUN, m->columns / GROUP - run.first);
        form->unpack(m, &at, &run);
        /* As much of the next tile is fetched meanwhile as has been read of this one. */
        run.ahead_end = (uintptr_t)next + (size_t)(at.group - tile);
        form->add_run(&run, x, count, out);
    }
}

static __attribute__((noinline)) void embed_factored(const matrix *m, int row, float factor, float *out) {
    const factored_form *form = form_of(m);
    int strip = row % TILE / LANES, lane = row % LANES;
    int zero = zero_point_of(form->range, form->halves, form->offsets);
    unpacked_run run;
    cursor at = {tile_at(m, row / TILE)};
    for (int g = 0; g < m->columns / GROUP; g++, out += GROUP) {
        run.groups = 1;
        form->unpack(m, &at, &run);
        const unpacked *w = &run.weights[0][strip];
        for (int i = 0; i < GROUP; i++) {
            int value = (int8_t)(w->quads[i / 4][4 * lane + i % 4] - zero), half = i / (GROUP / 2);
            out[i] = (float)(form->halves == 2 ? value * w->factors[half][lane] : value) * w->scale[lane];
            if (form->offsets)
                out[i] -= w->offset[lane] * (float)(form->offsets == 2 ? w->offset_factors[half][lane] : 1);
        }
        for (int i = 0; i < GROUP; i += LANES) store(out + i, settle(load(out + i) * factor));
    }
}
