/* dot8 without VNNI, from instructions that multiply bytes in pairs and saturate at 16 bits.
   The including file names them for its width: X86(op) and x86_vector. */

#define wants_signed(bits) ((bits) == 8)
#define join_pairs(sums) ((ints)X86(madd_epi16)((x86_vector)(sums), X86(set1_epi16)(1)))
#define multiply_shorts(a, b) ((ints)X86(madd_epi16)((x86_vector)(a), (x86_vector)((b) & 0xFFFF)))

INLINE ints dot8(int bits, ints sums, const bytes weights[2], const int8_t *x) {
    x86_vector ones = X86(set1_epi16)(1), pairs[2];
    UNROLLED for (int half = 0; half < 2; half++) {
        x86_vector w = (x86_vector)weights[half], codes = X86(set1_epi32)(four_codes(x + 4 * half));
        /* Moving an 8-bit weight's sign to the activation keeps a pair within 2 * 128 * 127. */
        pairs[half] = bits == 8 ? X86(maddubs_epi16)(X86(abs_epi8)(w), X86(sign_epi8)(codes, w))
                                : X86(maddubs_epi16)(w, codes);
    }
    /* Weights of 6 bits or fewer are below 64, so that two pairs fit in 16 bits. */
    if (bits >= 7) sums += (ints)X86(madd_epi16)(pairs[0], ones) + (ints)X86(madd_epi16)(pairs[1], ones);
    else if (bits == 2) sums = (ints)X86(add_epi16)((x86_vector)sums, X86(add_epi16)(pairs[0], pairs[1]));
    else sums += (ints)X86(madd_epi16)(X86(add_epi16)(pairs[0], pairs[1]), ones);
    /* Without this the compiler postpones the additions, and spills every product meanwhile. */
    __asm__("" : "+x"(sums));
    return sums;
}
