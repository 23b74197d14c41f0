/* AVX-512 with VNNI: Ice Lake, Zen 4 and later. */
#include <immintrin.h>
#define KERNEL_SET avx512_kernels
#define LANES 16
#define STRIPS 2
#define MAX_ROWS 6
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

/* Written as assembly because GCC copies the sums between registers around each intrinsic. */
INLINE ints dot8(int bits, ints sums, const bytes weights[2], const int8_t *x) {
    UNROLLED for (int half = 0; half < 2; half++)
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights[half]), "v"((ints){0} + four_codes(x + 4 * half)));
    return sums;
}

#include "kernel_set.h"
