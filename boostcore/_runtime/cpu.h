/* Run-time detection of the x86-64 extensions that the avx2 and avx512 kernel builds require.
   Both the CPU and the operating system must support them. */
#ifndef BOOSTCORE_CPU_H
#define BOOSTCORE_CPU_H

#if defined(_M_X64)
#include <intrin.h>
#include <windows.h>

/* Arguments of IsProcessorFeaturePresent, which also checks for operating system support. */
#define BC_WINDOWS_FEATURE_AVX2 40
#define BC_WINDOWS_FEATURE_AVX512F 41
/* Bits of register EBX in CPUID leaf 7. */
#define BC_CPUID_BMI1_BMI2 0x108u
#define BC_CPUID_AVX512_DQ_CD_BW_VL 0xD0020000u

static int bc_has_cpuid_leaf7_bits(unsigned bits) {
    int registers[4];
    __cpuidex(registers, 7, 0);
    return ((unsigned)registers[1] & bits) == bits;
}
#define bc_has_avx2() \
    (IsProcessorFeaturePresent(BC_WINDOWS_FEATURE_AVX2) && \
     bc_has_cpuid_leaf7_bits(BC_CPUID_BMI1_BMI2))
#define bc_has_avx512() \
    (IsProcessorFeaturePresent(BC_WINDOWS_FEATURE_AVX512F) && \
     bc_has_cpuid_leaf7_bits(BC_CPUID_AVX512_DQ_CD_BW_VL))
#elif defined(__x86_64__)
#define BC_HAS(feature) __builtin_cpu_supports(feature)
#define bc_has_avx2() (BC_HAS("avx2") && BC_HAS("bmi") && BC_HAS("bmi2") && BC_HAS("popcnt"))
#define bc_has_avx512() \
    (BC_HAS("avx512f") && BC_HAS("avx512bw") && BC_HAS("avx512dq") && BC_HAS("avx512vl"))
#else
#define bc_has_avx2() 0
#define bc_has_avx512() 0
#endif

#endif
