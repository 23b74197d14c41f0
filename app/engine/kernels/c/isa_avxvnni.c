/* AVX-VNNI: Alder Lake and later, which have no AVX-512. */
#define KERNEL_SET avxvnni_kernels
#define STRIPS 2
#define MAX_ROWS 4
#include "x86_256.h"

#define wants_signed(bits) 0
#define multiply_shorts(a, b) ((ints)_mm256_madd_epi16((__m256i)(a), (__m256i)((b) & 0xFFFF)))

INLINE ints dot8(int bits, ints sums, const bytes weights[2], const int8_t *x) {
    UNROLLED for (int half = 0; half < 2; half++)
        sums = (ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights[half],
                                             _mm256_set1_epi32(four_codes(x + 4 * half)));
    return sums;
}

#include "kernel_set.h"
