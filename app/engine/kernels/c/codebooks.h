/* Reads codes that are stored as indexes into a codebook. An entry stands for 4 columns in a form of
   3 bits, and for 8 in the others. */
#pragma once

#ifndef gather
INLINE quads gather(const uint32_t *table, const uint8_t *indexes, const int is_wide) {
    return (quads){table[lane_index(indexes, 0, is_wide)], table[lane_index(indexes, 1, is_wide)],
                   table[lane_index(indexes, 2, is_wide)], table[lane_index(indexes, 3, is_wide)]};
}
#endif

/* The bytes that hold the indexes' high bits: in each half of a lane those of its own indexes, from bit 8. */
INLINE quads high_bits_of(const int index_bits, const uint8_t *p) {
    if (index_bits == 8) return (quads){0};
    quads first = (quads)load_small(p) & 255;
    return first << 8 | (index_bits == 11 ? (quads)load_small(p + TILE) << 24 : first << 20);
}

/* How far apart the high bits of a half's indexes are. */
INLINE int high_step(const int bits, const int index_bits) { return index_bits == 11 ? 3 : bits == 3 ? 1 : 2; }

/* The indexes 2n and 2n + 1 of each row, in the halves of its lane. */
INLINE words index_pair(const int bits, const int index_bits, const uint8_t *planes, quads high, int n) {
    words low = (words)load_bytes(planes + n / 2 * PLANE);
    low = n % 2 ? low >> 8 : low & 255;
    return low | ((words)high >> n * high_step(bits, index_bits) & (uint16_t)((1 << index_bits) - 256));
}

/* For each strip of a group, sets its pairs of words: to the dense entries if `permutes`, or else to the indexes. */
INLINE void prepare_group(const int bits, const int index_bits, const int permutes, const codebook *book,
                          const uint8_t *high_bytes, words (*out)[4]) {
    const int pairs = bits == 3 ? 4 : 2;
    const uint8_t *planes = high_bytes + high_index_bytes(index_bits);
    if (!permutes) {
        UNROLLED_STRIPS for (int s = 0; s < TILE_STRIPS; s++) {
            quads high = high_bits_of(index_bits, high_bytes + s * LANES);
            UNROLLED for (int n = 0; n < pairs; n++)
                out[s][n] = index_pair(bits, index_bits, planes + s * sizeof(bytes), high, n);
        }
        return;
    }
#ifdef can_permute
    const int count = TILE_STRIPS * pairs / 2, step = high_step(bits, index_bits);
    bytes low[4], high[4], found[2][4];
    uint16_t ninth_bit[4];
    UNROLLED for (int i = 0; i < count; i++) {
        words halves = (words)high_bits_of(index_bits, high_bytes + i % TILE_STRIPS * LANES);
        low[i] = load_bytes(planes + i * sizeof(bytes));
        high[i] = (bytes)((halves & 0xFF00) | halves >> 8);
        ninth_bit[i] = (uint16_t)((1 | 256 << step) << 2 * (i / TILE_STRIPS) * step);
    }
    UNROLLED for (int byte = 0; byte < 2; byte++)
        permute_bytes(book->dense[byte], index_bits, count, low, high, ninth_bit, found[byte]);
    UNROLLED for (int i = 0; i < count; i++) {
        words first = (words)found[0][i], second = (words)found[1][i], *to = out[i % TILE_STRIPS] + i / TILE_STRIPS * 2;
        to[0] = (first & 255) | second << 8;
        to[1] = first >> 8 | (second & 0xFF00);
    }
#endif
}

/* A group's codes without their signs, as the four planes of a 4-bit format. Indexes of one byte are
   gathered from where they are, without being prepared. */
INLINE void look_up_codes(const int bits, const int index_bits, const int permutes, const codebook *book,
                          const uint8_t *planes, const words *prepared, quads out[4]) {
    const int pairs = bits == 3 ? 4 : 2, is_wide = index_bits > 8;
    if (permutes) {
        UNROLLED for (int n = 0; n < pairs; n++) {
            quads both = (quads)prepared[n];
            if (bits == 3) {
                /* Swaps the first entry's high nibbles with the second one's low nibbles. */
                quads change = (both ^ both >> 12) & 0xF0F0;
                out[n] = both ^ change ^ change << 12;
            } else {
                quads first = both & 0xFFFF, second = both >> 16;
                out[2 * n] = (first | first << 14) & 0x33333333;
                out[2 * n + 1] = (second | second << 14) & 0x33333333;
            }
        }
        return;
    }
    UNROLLED for (int n = 0; n < pairs; n++) {
        const uint8_t *at = is_wide ? (const uint8_t *)&prepared[n] : planes + n / 2 * PLANE + n % 2;
        quads first = gather(book->spread, at, is_wide), second = gather(book->spread, at + 2, is_wide);
        if (bits == 3) out[n] = first | second << 4;
        else out[2 * n] = first, out[2 * n + 1] = second;
    }
}
