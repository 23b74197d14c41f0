/* AVX-512 with VNNI: Ice Lake, Zen 4 and later. */
#include <immintrin.h>
#define KERNEL_SET avx512_kernels
#define LANES 16
#define STRIPS 2
#define MAX_ROWS 6
#include "cpu.h"
#include "vector.h"

INLINE floats lesser(floats a, floats b) { return _mm512_min_ps(a, b); }
INLINE floats greater(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE float greatest(floats v) { return _mm512_reduce_max_ps(v); }
INLINE int32_t total(ints v) { return _mm512_reduce_add_epi32((__m512i)v); }
INLINE floats load_halves(const uint8_t *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p)); }
INLINE floats load_shorts(const int16_t *p) {
    return to_floats((ints)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)p)));
}
INLINE ints load_small(const uint8_t *p) { return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)p)); }
INLINE void store_codes(int8_t *p, ints v) { _mm_storeu_si128((void *)p, _mm512_cvtepi32_epi8((__m512i)v)); }
INLINE bytes load_table(const uint8_t *p) { return (bytes)_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)p)); }
INLINE bytes look_up(bytes table, bytes codes) { return (bytes)_mm512_shuffle_epi8((__m512i)table, (__m512i)codes); }
#define wants_signed(bits) 0
#define multiply_shorts(a, b) ((ints)_mm512_madd_epi16((__m512i)(a), (__m512i)((b) & 0xFFFF)))

#include "x86_gather.h"
#define gather(table, indexes, is_wide) \
    ((quads)_mm512_inserti64x4(_mm512_castsi256_si512(gather_eight(table, indexes, is_wide)), \
                               gather_eight(table, (indexes) + 32, is_wide), 1))

/* VBMI's instruction looks among 128 bytes, and each further bit of an index chooses between two results.
   It is assembly because the first CPUs with VNNI lack it. The vectors share each load of the table.
   `low` has the indexes' low bytes, and `ninth_bit` says where the rest begin in each two bytes of `high`. */
#define can_permute() atomic_load_explicit(&has_byte_permutes, memory_order_relaxed)
INLINE void permute_bytes(const uint8_t *table, const int index_bits, const int count, const bytes *low,
                          const bytes *high, const uint16_t *ninth_bit, bytes *out) {
    const int levels = index_bits - 7, parts = 1 << levels;
    __m512i found[4][5];
    UNROLLED for (int part = 0; part < parts; part++) {
        const __m512i *from = (const __m512i *)table + 2 * part;
        __m512i early, late;
        /* Volatile, or else the compiler keeps a second copy of the table on the stack. */
        __asm__ volatile("vmovdqu64 %1, %0" : "=v"(early) : "m"(from[0]));
        __asm__ volatile("vmovdqu64 %1, %0" : "=v"(late) : "m"(from[1]));
        const int finished = __builtin_ctz(~part);
        UNROLLED for (int n = 0; n < count; n++) {
            __m512i latest = (__m512i)low[n];
            __asm__("vpermi2b %2, %1, %0" : "+v"(latest) : "v"(early), "v"(late));
            if (finished) latest = _mm512_mask_blend_epi8(_mm512_movepi8_mask((__m512i)low[n]), found[n][0], latest);
            UNROLLED for (int level = 1; level < 4; level++)
                if (level < finished) {
                    __m512i bit = _mm512_set1_epi16((short)(ninth_bit[n] << (level - 1)));
                    __mmask64 is_set = _mm512_test_epi8_mask((__m512i)high[n], bit);
                    latest = _mm512_mask_blend_epi8(is_set, found[n][level], latest);
                }
            found[n][finished] = latest;
        }
    }
    UNROLLED for (int n = 0; n < count; n++) out[n] = (bytes)found[n][levels];
}

/* Written as assembly because GCC copies the sums between registers around each intrinsic. */
INLINE ints dot8(int bits, ints sums, const bytes weights[2], const int8_t *x) {
    UNROLLED for (int half = 0; half < 2; half++)
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights[half]), "v"((ints){0} + four_codes(x + 4 * half)));
    return sums;
}

#include "kernel_set.h"
