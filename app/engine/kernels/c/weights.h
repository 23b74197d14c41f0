/* Reads the codes and scales of a matrix, a strip of LANES rows at a time. A function that takes
   FORMAT is inlined with constants, so that each format gets code of its own. */
#pragma once

#define FORMAT const int bits, const int scaling
#define FOR_FORMAT_OF(m, function, ...) \
    switch ((m)->scaling * 16 + (m)->bits) { \
    case HALVES * 16 + 4: function(4, HALVES, __VA_ARGS__); break; \
    case HALVES * 16 + 5: function(5, HALVES, __VA_ARGS__); break; \
    case HALVES * 16 + 6: function(6, HALVES, __VA_ARGS__); break; \
    case HALVES * 16 + 8: function(8, HALVES, __VA_ARGS__); break; \
    case POWERS * 16 + 4: function(4, POWERS, __VA_ARGS__); break; \
    case WIDE * 16 + 2: function(2, WIDE, __VA_ARGS__); break; \
    case OFFSETS * 16 + 4: function(4, OFFSETS, __VA_ARGS__); break; \
    case OFFSETS * 16 + 5: function(5, OFFSETS, __VA_ARGS__); break; \
    case SIXTEENS * 16 + 6: function(6, SIXTEENS, __VA_ARGS__); break; \
    }

/* What `decode` adds to each weight, for instructions that want them unsigned. */
INLINE int zero_point(FORMAT) {
    if (scaling == OFFSETS || wants_signed(bits)) return 0;
    return bits == 2 ? 1 : bits == 4 ? 32 : 1 << (bits - 1);
}

/* How many scales a group has. */
INLINE int parts_in_group(FORMAT) { return scaling == SIXTEENS ? 2 : 1; }

INLINE bytes shift_right(bytes v, int n) { return (bytes)(n >= 0 ? (words)v >> n : (words)v << -n); }

INLINE bytes table_for(const matrix *m) {
    uint8_t table[16];
    for (int i = 0; i < 16; i++) table[i] = (uint8_t)(m->table[i] + zero_point(4, HALVES));
    return load_table(table);
}

static const uint8_t *tile_at(const matrix *m, int tile) { return m->data + tile * tile_bytes(m); }

/* A place in a tile. */
typedef struct {
    const uint8_t *group, *header;
    int left; /* groups before the next header */
} cursor;

/* Returns whether it has stepped over a header. */
INLINE int enter_group(FORMAT, cursor *at, int span) {
    if (scaling < WIDE || at->left--) return 0;
    *at = (cursor){at->group + HEADER, at->group, span - 1};
    return 1;
}

/* The weights of columns 8 * pair .. 8 * pair + 7. */
INLINE void decode(FORMAT, const cursor *at, int strip, int pair, bytes table, bytes out[2]) {
    const uint8_t *planes = at->group + scale_bytes(scaling) + strip * sizeof(bytes);
    UNROLLED for (int half = 0; half < 2; half++) {
        int quad = 2 * pair + half;
        bytes code = bits == 8   ? load_bytes(planes + quad * PLANE)
                     : bits == 2 ? shift_right(load_bytes(planes + quad / 4 * PLANE), 2 * (quad % 4)) & 3
                                 : shift_right(load_bytes(planes + pair * PLANE), 4 * half) & 15;
        if (bits == 5) code |= shift_right(load_bytes(planes + 4 * PLANE), quad - 4) & 0x10;
        if (bits == 6)
            code |= shift_right(load_bytes(planes + (4 + quad / 4) * PLANE), 2 * (quad % 4) - 4) & 0x30;
        if (scaling != OFFSETS && bits == 4) code = look_up(table, code);
        else if (scaling != OFFSETS && wants_signed(bits)) code -= (uint8_t)(bits == 2 ? 1 : 1 << (bits - 1));
        out[half] = code;
    }
}

INLINE floats scales_of(FORMAT, const cursor *at, int strip, int part) {
    int row = strip * LANES;
    if (scaling == HALVES) return load_halves(at->group + 2 * row);
    if (scaling == POWERS) return (floats)((load_small(at->group + row) & 255) << 23) * 0.5f;
    floats shared = scaling == OFFSETS ? load_halves(at->header + 2 * row) : (floats)load_bytes(at->header + 4 * row);
    return scaling == WIDE ? shared : shared * to_floats(load_small(at->group + part * TILE + row));
}

/* For OFFSETS: what is subtracted from each scaled weight. */
INLINE floats offsets_of(const cursor *at, int strip) {
    int row = TILE + strip * LANES;
    return load_halves(at->header + 2 * row) * to_floats(load_small(at->group + row));
}

INLINE void embed_row(FORMAT, const matrix *m, int row, float factor, float *out) {
    int strip = row % TILE / LANES, lane = row % LANES;
    bytes table = table_for(m);
    cursor at = {tile_at(m, row / TILE)};
    for (int column = 0; column < m->columns; column += GROUP, at.group += group_bytes(bits, scaling)) {
        enter_group(bits, scaling, &at, m->span);
        float values[GROUP];
        UNROLLED for (int pair = 0; pair < 4; pair++) {
            bytes weights[2];
            uint8_t codes[2][LANES][4];
            decode(bits, scaling, &at, strip, pair, table, weights);
            memcpy(codes, weights, sizeof codes);
            for (int i = 0; i < 8; i++)
                values[8 * pair + i] = (int8_t)(codes[i / 4][lane][i % 4] - zero_point(bits, scaling));
        }
        for (int i = 0; i < GROUP; i += LANES) {
            int part = i * parts_in_group(bits, scaling) / GROUP;
            floats weights = load(values + i) * scales_of(bits, scaling, &at, strip, part)[lane];
            if (scaling == OFFSETS) weights -= offsets_of(&at, strip)[lane];
            store(out + column + i, settle(weights * factor));
        }
    }
}

static void embed_factored(const matrix *m, int row, float factor, float *out);

static void embed(const matrix *m, int row, float factor, float *out) {
    if (m->scaling >= SHARED) embed_factored(m, row, factor, out);
    FOR_FORMAT_OF(m, embed_row, m, row, factor, out)
}
