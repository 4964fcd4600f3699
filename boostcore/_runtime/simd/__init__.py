"""Portable SIMD primitives: each C header implements them, and its `.pxd` file declares them.

A *lane* is one element of a vector. Every instruction set computes the same bits in each lane.

- `simd`: target selection, float64 vectors of the native width, prefetching and bit casts.
- `simd_f64x4`: vectors of four float64 or sixteen int16 on every target.
- `simd_i8`: int8 vectors, for comparing bins during prediction.
- `simd_u64`: uint64 vectors, for prefix sums of packed histograms.
"""
