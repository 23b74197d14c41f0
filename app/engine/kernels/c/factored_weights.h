/* Reads the factored forms, in which a weight is scale * factor * value - offset * offset factor. A header
   holds the scale and the offset of several groups, and a group holds its small integer factors. */
#pragma once

#define FORM const int bits, const int scaling, const int index_bits

/* What a product must know of a form once its codes are unpacked: the `bits` that dot8 is told, and how
   many factors and offsets a group has. Many forms share a kind. */
#define KIND const int range, const int halves, const int offsets

/* The weights of one group in one strip. */
typedef struct {
    bytes quads[8]; /* with the kind's zero point added */
    floats scale, offset;
    ints factors[2], offset_factors[2]; /* only where a kind has two; a single factor is in the scale */
} unpacked;

INLINE int zero_point_of(KIND) {
    if (offsets || wants_signed(range)) return 0;
    return range > 2 ? 1 << (range - 1) : halves == 2 ? 4 : 1;
}

INLINE bytes table_with(const matrix *m, int zero) { return load_table((const uint8_t *)m->table) + (uint8_t)zero; }

INLINE bytes plain_quad(const int bits, const uint8_t *planes, int quad) {
#define FIELD(plane, shift, mask) (shift_right(load_bytes(planes + (plane) * PLANE), shift) & (mask))
    if (bits == 1) return FIELD(0, quad - 1, 2); /* doubled, since the values are -1 and 1 */
    if (bits == 2) return FIELD(quad / 4, 2 * (quad % 4), 3);
    if (bits == 3) return quad < 6 ? FIELD(quad / 2, 3 * (quad % 2), 7) : FIELD(quad - 6, 6, 3) | FIELD(2, quad - 2, 4);
    bytes low = FIELD(quad / 2, 4 * (quad % 2), 15);
    return bits == 4 ? low : low | FIELD(4, quad - 4, 0x10);
#undef FIELD
}

/* Bit 3 of every code in a plane of nibbles, which for a codebook's code is its sign. */
INLINE quads signs_of(FORM, const uint8_t *planes, quads high, int pair) {
    if (bits > 1) return (quads)load_bytes(planes + (bits - 1) * PLANE) << (3 - pair) & 0x88888888;
    int bit = scaling == ODD_IN_INDEXES ? 31 : 14 + pair / 2 + 16 * (pair % 2);
    return (quads)((ints)(high << (31 - bit)) >> 31) & 0x88888888;
}

INLINE void unpack_scales(FORM, const matrix *m, const cursor *at, int row, quads high, unpacked *out) {
    const uint8_t *own = at->group + row;
    out->scale = load_halves(at->header + 2 * row);
    if (index_bits) out->scale *= m->unit;
    if (header_bytes(scaling) == HEADER) out->offset = load_halves(at->header + 2 * (TILE + row));
    if (scaling == FACTORS) out->scale *= to_floats(load_small(own));
    if (scaling == ODD_IN_INDEXES) out->scale *= to_floats((ints)((high >> 13 & 6) | (high >> 27 & 8) | 1));
    UNROLLED for (int half = 0; half < 2; half++) {
        if (scaling == SPLIT_FACTORS) out->factors[half] = load_small(own + half * TILE);
        if (scaling == SPLIT_ODD) out->factors[half] = ((half ? load_small(own) >> 3 : load_small(own) * 2) & 30) | 1;
        if (scaling == SPLIT_OFFSETS) {
            out->factors[half] = load_small(own + half * TILE) & 15;
            out->offset_factors[half] = load_small(own + half * TILE) >> 4 & 15;
        }
    }
}

/* `table` has the zero point added. */
INLINE void unpack_strip(FORM, const int permutes, const int zero, const matrix *m, const cursor *at, int strip,
                         bytes table, const words *prepared, unpacked *out) {
    const uint8_t *high_bytes = at->group + factor_bytes(scaling);
    const uint8_t *planes = high_bytes + high_index_bytes(index_bits) + strip * sizeof(bytes);
    quads high = index_bits ? high_bits_of(index_bits, high_bytes + strip * LANES) : (quads){0};
    unpack_scales(bits, scaling, index_bits, m, at, strip * LANES, high, out);
    if (index_bits) {
        quads codes[4];
        look_up_codes(bits, index_bits, permutes, m->codebook, planes, prepared, codes);
        UNROLLED for (int pair = 0; pair < 4; pair++) {
            bytes plane = (bytes)(codes[pair] | signs_of(bits, scaling, index_bits, planes, high, pair));
            UNROLLED for (int half = 0; half < 2; half++)
                out->quads[2 * pair + half] = look_up(table, shift_right(plane, 4 * half) & 15);
        }
        return;
    }
    UNROLLED for (int quad = 0; quad < 8; quad++) {
        bytes code = plain_quad(bits, planes, quad);
        out->quads[quad] = header_bytes(scaling) == HEADER ? code
                           : bits == 4                     ? look_up(table, code)
                                                           : code + (uint8_t)(zero - (bits == 3 ? 4 : 1));
    }
}

INLINE void enter_factored_group(const int scaling, cursor *at, int span) {
    if (!at->left--) *at = (cursor){at->group + header_bytes(scaling), at->group, span - 1};
}

/* For some groups at once, since a load that closely follows the store of its vector must wait for it. */
INLINE void prepare_run(FORM, const int permutes, const matrix *m, cursor at, int groups,
                        words (*out)[TILE_STRIPS][4]) {
    if (index_bits <= 8 && !permutes) return;
    for (int g = 0; g < groups; g++, at.group += factored_group_bytes(bits, scaling, index_bits)) {
        enter_factored_group(scaling, &at, m->span);
        prepare_group(bits, index_bits, permutes, m->codebook, at.group + factor_bytes(scaling), out[g]);
    }
}
