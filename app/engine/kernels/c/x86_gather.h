/* `gather` for 8 lanes, by loads and blends. The gather instruction is slower on AMD's CPUs and many of Intel's. */

INLINE __m256i gather_eight(const uint32_t *table, const uint8_t *indexes, const int is_wide) {
    __m256i all, one;
#define LOAD(to, lane) __asm__("vpbroadcastd %1, %0" : "=x"(to) : "m"(table[lane_index(indexes, lane, is_wide)]))
#define BLEND(lane) LOAD(one, lane); all = _mm256_blend_epi32(all, one, 1 << lane)
    LOAD(all, 0);
    BLEND(1); BLEND(2); BLEND(3); BLEND(4); BLEND(5); BLEND(6); BLEND(7);
#undef BLEND
#undef LOAD
    return all;
}
