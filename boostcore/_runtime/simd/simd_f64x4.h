/* Vectors of the same width on every target: four float64, and sixteen int16. They serve
   algorithms whose data layout depends on the lane count. */
#ifndef BOOSTCORE_SIMD_F64X4_H
#define BOOSTCORE_SIMD_F64X4_H
#include "simd.h"

/* The arithmetic is as in simd.h. In addition:
   bc_f64x4_load_u16(p)                converts four uint16.
   bc_f64x4_load_i64(p)                converts four int64 of magnitude below 2**51.
   bc_i16x16_load_repeated(p)          loads four uint16, and repeats them four times.
   bc_i16x16_increment_if_gt(n, a, b)  is n + 1 in the lanes where a > b, and n in the others. */
#if BC_TARGET >= BC_AVX2
typedef __m256d bc_f64x4;
#define bc_f64x4_load _mm256_loadu_pd
#define bc_f64x4_store _mm256_storeu_pd
#define bc_f64x4_splat _mm256_set1_pd
#define bc_f64x4_add _mm256_add_pd
#define bc_f64x4_sub _mm256_sub_pd
#define bc_f64x4_mul _mm256_mul_pd
#define bc_f64x4_div _mm256_div_pd
#define bc_f64x4_max _mm256_max_pd
#define bc_f64x4_min _mm256_min_pd
#define bc_f64x4_keep_if_ge(v, a, b) _mm256_and_pd(_mm256_cmp_pd(a, b, _CMP_GE_OQ), v)
#define bc_load_u16x4(p) _mm_loadl_epi64((const __m128i *)(p))
#define bc_f64x4_load_u16(p) _mm256_cvtepi32_pd(_mm_cvtepu16_epi32(bc_load_u16x4(p)))
/* AVX2 cannot convert int64 to double. Adding the integer to the bit pattern of 1.5 * 2**52 gives
   the double 1.5 * 2**52 + integer, from which the constant is then subtracted. */
#define bc_f64x4_load_i64(p) _mm256_sub_pd( \
    _mm256_castsi256_pd(_mm256_add_epi64(_mm256_loadu_si256((const __m256i *)(p)), \
                                         _mm256_set1_epi64x(0x4338000000000000))), \
    _mm256_set1_pd(6755399441055744.0))

typedef __m256i bc_i16x16;
#define bc_i16x16_load(p) _mm256_loadu_si256((const __m256i *)(p))
#define bc_i16x16_store(p, v) _mm256_storeu_si256((__m256i *)(p), v)
#define bc_i16x16_load_repeated(p) _mm256_broadcastq_epi64(bc_load_u16x4(p))
#define bc_i16x16_zero _mm256_setzero_si256
/* A true comparison yields -1, so subtracting it increments. */
#define bc_i16x16_increment_if_gt(n, a, b) _mm256_sub_epi16(n, _mm256_cmpgt_epi16(a, b))

#else
/* Narrower targets emulate each vector with an array of native vectors or of scalars. */
typedef struct { bc_f64_vector items[4 / BC_LANES]; } bc_f64x4;
typedef struct { int16_t items[16]; } bc_i16x16;

/* Define a function that evaluates the expression item_i for each index i of its result. */
#define BC_DEFINE_ELEMENTWISE(type, name, parameters, item_i)               \
    static inline type name parameters {                                    \
        type result;                                                        \
        int i;                                                              \
        for (i = 0; i < (int)(sizeof result / sizeof result.items[0]); i++) \
            result.items[i] = item_i;                                       \
        return result;                                                      \
    }
#define BC_DEFINE_BINARY_OP(op)                                              \
    BC_DEFINE_ELEMENTWISE(bc_f64x4, bc_f64x4_##op, (bc_f64x4 a, bc_f64x4 b), \
                          bc_##op(a.items[i], b.items[i]))
BC_DEFINE_BINARY_OP(add)
BC_DEFINE_BINARY_OP(sub)
BC_DEFINE_BINARY_OP(mul)
BC_DEFINE_BINARY_OP(div)
BC_DEFINE_BINARY_OP(max)
BC_DEFINE_BINARY_OP(min)
BC_DEFINE_ELEMENTWISE(bc_f64x4, bc_f64x4_load, (const double *p), bc_load(p + i * BC_LANES))
BC_DEFINE_ELEMENTWISE(bc_f64x4, bc_f64x4_splat, (double x), bc_splat(x))
BC_DEFINE_ELEMENTWISE(bc_f64x4, bc_f64x4_keep_if_ge, (bc_f64x4 v, bc_f64x4 a, bc_f64x4 b),
                      bc_keep_if_ge(v.items[i], a.items[i], b.items[i]))

static inline void bc_f64x4_store(double *p, bc_f64x4 v) {
    int i;
    for (i = 0; i < 4 / BC_LANES; i++) bc_store(p + i * BC_LANES, v.items[i]);
}

#define BC_DEFINE_CONVERTING_LOAD(name, type)             \
    static inline bc_f64x4 name(const type *p) {          \
        double values[4];                                 \
        int i;                                            \
        for (i = 0; i < 4; i++) values[i] = (double)p[i]; \
        return bc_f64x4_load(values);                     \
    }
BC_DEFINE_CONVERTING_LOAD(bc_f64x4_load_u16, uint16_t)
BC_DEFINE_CONVERTING_LOAD(bc_f64x4_load_i64, int64_t)

BC_DEFINE_ELEMENTWISE(bc_i16x16, bc_i16x16_load, (const uint16_t *p), (int16_t)p[i])
BC_DEFINE_ELEMENTWISE(bc_i16x16, bc_i16x16_load_repeated, (const uint16_t *p), (int16_t)p[i % 4])
BC_DEFINE_ELEMENTWISE(bc_i16x16, bc_i16x16_zero, (void), 0)
BC_DEFINE_ELEMENTWISE(bc_i16x16, bc_i16x16_increment_if_gt, (bc_i16x16 n, bc_i16x16 a, bc_i16x16 b),
                      (int16_t)(n.items[i] + (a.items[i] > b.items[i])))

static inline void bc_i16x16_store(uint16_t *p, bc_i16x16 v) { memcpy(p, &v, sizeof v); }
#endif

#endif
