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

/* The indexes 2n and 2n + 1 of each row, in the halves of its lane. */
INLINE words index_pair(const int bits, const int index_bits, const uint8_t *planes, quads high, int n) {
    int step = index_bits == 11 ? 3 : bits == 3 ? 1 : 2;
    words low = (words)load_bytes(planes + n / 2 * PLANE);
    low = n % 2 ? low >> 8 : low & 255;
    return low | ((words)high >> n * step & (uint16_t)((1 << index_bits) - 256));
}

#ifndef MOST_PERMUTED_BITS
#define MOST_PERMUTED_BITS 0
#define permute_words(...) (void)indexes
#endif

/* Whether the indexes must be put together in memory before they are looked up one by one. */
INLINE int joins_indexes(const int index_bits) { return index_bits > 8 && index_bits > MOST_PERMUTED_BITS; }

/* A group's codes without their signs, as the four planes of a 4-bit format. */
INLINE void look_up_codes(const int bits, const int index_bits, const codebook *book, const uint8_t *planes,
                          quads high, const words *joined, quads out[4]) {
    const int pairs = bits == 3 ? 4 : 2, is_wide = index_bits > 8;
    if (index_bits <= MOST_PERMUTED_BITS) {
        words indexes[4];
        UNROLLED for (int n = 0; n < pairs; n++) indexes[n] = index_pair(bits, index_bits, planes, high, n);
        permute_words(book->dense, index_bits, pairs, indexes);
        UNROLLED for (int n = 0; n < pairs; n++) {
            quads both = (quads)indexes[n];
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
        const uint8_t *at = is_wide ? (const uint8_t *)&joined[n] : planes + n / 2 * PLANE + n % 2;
        quads first = gather(book->spread, at, is_wide), second = gather(book->spread, at + 2, is_wide);
        if (bits == 3) out[n] = first | second << 4;
        else out[2 * n] = first, out[2 * n + 1] = second;
    }
}
