/* Target selection, and float64 vectors of the target's native width.
   Every target computes the same bits in each lane, so models do not depend on the CPU. */
#ifndef BOOSTCORE_SIMD_H
#define BOOSTCORE_SIMD_H
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "boostcore needs a little-endian CPU"
#endif

/* BC_TARGET follows from the compiler flags. Tests define it to run any target under emulation.
   BC_PLAIN is scalar C. The x86 targets come last, in ascending width, so that >= compares them. */
#define BC_PLAIN 0
#define BC_NEON 1
#define BC_SSE2 2
#define BC_AVX2 3
#define BC_AVX512 4
#ifndef BC_TARGET
#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#if defined(__AVX512F__)
#define BC_TARGET BC_AVX512
#elif defined(__AVX2__)
#define BC_TARGET BC_AVX2
#else
#define BC_TARGET BC_SSE2
#endif
#elif defined(__aarch64__) || defined(_M_ARM64)
#include <arm_neon.h>
#define BC_TARGET BC_NEON
#else
#define BC_TARGET BC_PLAIN
#endif
#endif

/* bc_f64_vector holds BC_LANES doubles. Loads and stores need no alignment.
   bc_splat(x) copies x to all lanes. bc_keep_if_ge(v, a, b) is v in the lanes where a >= b, and
   zero in the others. BC_X86(op) is the name of the x86 intrinsic for op at the native width. */
#if BC_TARGET == BC_AVX512
#define BC_TARGET_NAME "avx512"
#define BC_LANES 8
#define BC_X86(op) _mm512_##op##_pd
typedef __m512d bc_f64_vector;
#define bc_keep_if_ge(v, a, b) _mm512_maskz_mov_pd(_mm512_cmp_pd_mask(a, b, _CMP_GE_OQ), v)
#elif BC_TARGET == BC_AVX2
#define BC_TARGET_NAME "avx2"
#define BC_LANES 4
#define BC_X86(op) _mm256_##op##_pd
typedef __m256d bc_f64_vector;
#define bc_keep_if_ge(v, a, b) _mm256_and_pd(_mm256_cmp_pd(a, b, _CMP_GE_OQ), v)
#elif BC_TARGET == BC_SSE2
#define BC_TARGET_NAME "sse2"
#define BC_LANES 2
#define BC_X86(op) _mm_##op##_pd
typedef __m128d bc_f64_vector;
#define bc_keep_if_ge(v, a, b) _mm_and_pd(_mm_cmpge_pd(a, b), v)
#elif BC_TARGET == BC_NEON
#define BC_TARGET_NAME "neon"
#define BC_LANES 2
typedef float64x2_t bc_f64_vector;
#define bc_load vld1q_f64
#define bc_store vst1q_f64
#define bc_splat vdupq_n_f64
#define bc_add vaddq_f64
#define bc_sub vsubq_f64
#define bc_mul vmulq_f64
#define bc_div vdivq_f64
#define bc_max vmaxq_f64
#define bc_min vminq_f64
#define bc_keep_if_ge(v, a, b) vbslq_f64(vcgeq_f64(a, b), v, vdupq_n_f64(0))
#else
#define BC_TARGET_NAME "plain"
#define BC_LANES 1
typedef double bc_f64_vector;
#define bc_load(p) (*(p))
#define bc_store(p, v) (*(p) = (v))
#define bc_splat(x) (x)
#define bc_add(a, b) ((a) + (b))
#define bc_sub(a, b) ((a) - (b))
#define bc_mul(a, b) ((a) * (b))
#define bc_div(a, b) ((a) / (b))
#define bc_max(a, b) ((a) > (b) ? (a) : (b))
#define bc_min(a, b) ((a) < (b) ? (a) : (b))
#define bc_keep_if_ge(v, a, b) ((a) >= (b) ? (v) : 0.0)
#endif

#ifdef BC_X86
#define bc_load(p) BC_X86(loadu)(p)
#define bc_store(p, v) BC_X86(storeu)(p, v)
#define bc_splat(x) BC_X86(set1)(x)
#define bc_add(a, b) BC_X86(add)(a, b)
#define bc_sub(a, b) BC_X86(sub)(a, b)
#define bc_mul(a, b) BC_X86(mul)(a, b)
#define bc_div(a, b) BC_X86(div)(a, b)
#define bc_max(a, b) BC_X86(max)(a, b)
#define bc_min(a, b) BC_X86(min)(a, b)
#endif

/* Set out[i] = in[order[i]] for i in 0..7. The arrays out and in may overlap. */
static inline void bc_permute8(uint32_t *out, const uint32_t *in, const uint32_t *order) {
#if BC_TARGET >= BC_AVX2
    __m256i values = _mm256_loadu_si256((const __m256i *)in);
    __m256i lanes = _mm256_loadu_si256((const __m256i *)order);
    _mm256_storeu_si256((__m256i *)out, _mm256_permutevar8x32_epi32(values, lanes));
#else
    uint32_t values[8];
    int i;
    for (i = 0; i < 8; i++) values[i] = in[order[i]];
    for (i = 0; i < 8; i++) out[i] = values[i];
#endif
}
/* Whether bc_permute8 is a single instruction, and so faster than a scalar loop. */
#define BC_HAS_PERMUTE (BC_TARGET >= BC_AVX2)

/* Set out[i] = in[i] + offset for i in 0..7. */
static inline void bc_add_offset8(uint32_t *out, const uint32_t *in, uint32_t offset) {
#if BC_TARGET >= BC_AVX2
    __m256i values = _mm256_loadu_si256((const __m256i *)in);
    _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(values, _mm256_set1_epi32((int)offset)));
#else
    uint32_t values[8];
    int i;
    memcpy(values, in, sizeof values);
    for (i = 0; i < 8; i++) out[i] = values[i] + offset;
#endif
}

/* Return a mask whose bit i is the most significant bit of bytes[i], for i in 0..63. */
static inline uint64_t bc_pack_sign_bits(const uint8_t *bytes) {
    uint64_t bits = 0;
    int i;
#if BC_TARGET >= BC_AVX2
    for (i = 0; i < 64; i += 32) {
        __m256i chunk = _mm256_loadu_si256((const __m256i *)(bytes + i));
        bits |= (uint64_t)(uint32_t)_mm256_movemask_epi8(chunk) << i;
    }
#elif BC_TARGET == BC_SSE2
    for (i = 0; i < 64; i += 16)
        bits |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((const __m128i *)(bytes + i))) << i;
#else
    for (i = 0; i < 64; i += 8) {
        uint64_t chunk;
        memcpy(&chunk, bytes + i, 8);
        /* The multiplication moves the eight sign bits, without carries, into the top byte. */
        bits |= (chunk & 0x8080808080808080u) * 0x0002040810204081u >> 56 << i;
    }
#endif
    return bits;
}

/* Kernels specialize their loops by passing constant arguments to inline functions, which works
   only if those are really inlined. Make Cython's `inline` mandatory instead of a hint. */
#if defined(CYTHON_INLINE) && defined(__GNUC__)
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#elif defined(CYTHON_INLINE) && defined(_MSC_VER)
#undef CYTHON_INLINE
#define CYTHON_INLINE __forceinline
#endif

/* Start loading the cache line at p. An invalid address does not fault. */
#if defined(__GNUC__)
#define bc_prefetch(p) __builtin_prefetch(p)
#elif BC_TARGET >= BC_SSE2
#define bc_prefetch(p) _mm_prefetch((const char *)(p), _MM_HINT_T0)
#else
#define bc_prefetch(p) ((void)0)
#endif

#endif
