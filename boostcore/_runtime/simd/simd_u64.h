/* Vectors of BC_WORD_LANES uint64 values; scalars on targets narrower than AVX2.
   bc_u64_splat_last_lane(v) copies the last lane to all lanes.
   bc_u64_prefix_sum(v) adds to each lane all preceding lanes. It takes log2(BC_WORD_LANES) steps:
   within groups of 2, then 4, then 8 lanes, the last lane of the lower half is added to every lane
   of the upper half. */
#ifndef BOOSTCORE_SIMD_U64_H
#define BOOSTCORE_SIMD_U64_H
#include "simd.h"

#if BC_TARGET == BC_AVX512
#define BC_WORD_LANES 8
typedef __m512i bc_u64_vector;
#define bc_u64_load(p) _mm512_loadu_si512((const void *)(p))
#define bc_u64_store(p, v) _mm512_storeu_si512((void *)(p), v)
#define bc_u64_zero() _mm512_setzero_si512()
#define bc_u64_add(a, b) _mm512_add_epi64(a, b)
#define bc_u64_splat_last_lane(v) _mm512_permutexvar_epi64(_mm512_set1_epi64(7), v)
static inline bc_u64_vector bc_u64_prefix_sum(bc_u64_vector v) {
    bc_u64_vector source_lanes = _mm512_set_epi64(5, 5, 0, 0, 1, 1, 0, 0);
    v = bc_u64_add(v, _mm512_unpacklo_epi64(bc_u64_zero(), v));
    v = bc_u64_add(v, _mm512_maskz_permutexvar_epi64(0xCC, source_lanes, v));
    return bc_u64_add(v, _mm512_maskz_permutexvar_epi64(0xF0, _mm512_set1_epi64(3), v));
}
#elif BC_TARGET == BC_AVX2
#define BC_WORD_LANES 4
typedef __m256i bc_u64_vector;
#define bc_u64_load(p) _mm256_loadu_si256((const __m256i *)(p))
#define bc_u64_store(p, v) _mm256_storeu_si256((__m256i *)(p), v)
#define bc_u64_zero() _mm256_setzero_si256()
#define bc_u64_add(a, b) _mm256_add_epi64(a, b)
#define bc_u64_splat_last_lane(v) _mm256_permute4x64_epi64(v, 0xFF)
static inline bc_u64_vector bc_u64_prefix_sum(bc_u64_vector v) {
    bc_u64_vector zero = bc_u64_zero();
    v = bc_u64_add(v, _mm256_unpacklo_epi64(zero, v));
    return bc_u64_add(v, _mm256_blend_epi32(zero, _mm256_permute4x64_epi64(v, 0x55), 0xF0));
}
#else
#define BC_WORD_LANES 1
typedef uint64_t bc_u64_vector;
#define bc_u64_load(p) (*(p))
#define bc_u64_store(p, v) (*(p) = (v))
#define bc_u64_zero() ((uint64_t)0)
#define bc_u64_add(a, b) ((a) + (b))
#define bc_u64_splat_last_lane(v) (v)
#define bc_u64_prefix_sum(v) (v)
#endif

#endif
