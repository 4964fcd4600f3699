/* Vectors of BC_BYTE_LANES int8 values. Loads and stores need no alignment.
   bc_select(x, t, a, b) is b in the lanes where x > t (a signed comparison), and a elsewhere. */
#ifndef BOOSTCORE_SIMD_I8_H
#define BOOSTCORE_SIMD_I8_H
#include "simd.h"

#if BC_TARGET == BC_AVX512
#define BC_BYTE_LANES 64
typedef __m512i bc_i8_vector;
#define bc_i8_load(p) _mm512_loadu_si512((const void *)(p))
#define bc_i8_store(p, v) _mm512_storeu_si512((void *)(p), v)
#define bc_i8_splat(x) _mm512_set1_epi8((char)(x))
#define bc_select(x, t, a, b) _mm512_mask_blend_epi8(_mm512_cmpgt_epi8_mask(x, t), a, b)
#elif BC_TARGET == BC_AVX2
#define BC_BYTE_LANES 32
typedef __m256i bc_i8_vector;
#define bc_i8_load(p) _mm256_loadu_si256((const __m256i *)(p))
#define bc_i8_store(p, v) _mm256_storeu_si256((__m256i *)(p), v)
#define bc_i8_splat(x) _mm256_set1_epi8((char)(x))
#define bc_select(x, t, a, b) _mm256_blendv_epi8(a, b, _mm256_cmpgt_epi8(x, t))
#elif BC_TARGET == BC_SSE2
#define BC_BYTE_LANES 16
typedef __m128i bc_i8_vector;
#define bc_i8_load(p) _mm_loadu_si128((const __m128i *)(p))
#define bc_i8_store(p, v) _mm_storeu_si128((__m128i *)(p), v)
#define bc_i8_splat(x) _mm_set1_epi8((char)(x))
/* SSE2 has no blend instruction: a ^ ((a ^ b) & mask) is b where mask is set, and a elsewhere. */
static inline bc_i8_vector bc_select(bc_i8_vector x, bc_i8_vector t, bc_i8_vector a,
                                     bc_i8_vector b) {
    return _mm_xor_si128(a, _mm_and_si128(_mm_xor_si128(a, b), _mm_cmpgt_epi8(x, t)));
}
#elif BC_TARGET == BC_NEON
#define BC_BYTE_LANES 16
typedef int8x16_t bc_i8_vector;
#define bc_i8_load(p) vld1q_s8((const int8_t *)(p))
#define bc_i8_store(p, v) vst1q_s8((int8_t *)(p), v)
#define bc_i8_splat(x) vdupq_n_s8((int8_t)(x))
#define bc_select(x, t, a, b) vbslq_s8(vcgtq_s8(x, t), b, a)
#else
#define BC_BYTE_LANES 1
typedef int8_t bc_i8_vector;
#define bc_i8_load(p) (*(const int8_t *)(p))
#define bc_i8_store(p, v) (*(int8_t *)(p) = (v))
#define bc_i8_splat(x) ((int8_t)(x))
#define bc_select(x, t, a, b) ((x) > (t) ? (b) : (a))
#endif

#endif
