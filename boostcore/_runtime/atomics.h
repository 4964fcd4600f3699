/* Sequentially consistent 64-bit atomics, and the primitives of a spin-wait loop.

   bc_atomic_load(p)          returns *p.
   bc_atomic_fetch_add(p, v)  adds v to *p, and returns the previous value.
   bc_atomic_exchange(p, v)   stores v in *p, and returns the previous value.
   bc_pause()                 hints to the CPU that the thread is spinning.
   bc_yield()                 offers the core to another runnable thread.
   bc_monotonic_ns()          reads a monotonic clock, in nanoseconds. */
#ifndef BOOSTCORE_ATOMICS_H
#define BOOSTCORE_ATOMICS_H
#include <stdint.h>

#if defined(_MSC_VER)
#include <windows.h>
#define bc_atomic_load(p) InterlockedCompareExchange64((volatile LONG64 *)(p), 0, 0)
#define bc_atomic_fetch_add(p, v) InterlockedExchangeAdd64((volatile LONG64 *)(p), (v))
#define bc_atomic_exchange(p, v) InterlockedExchange64((volatile LONG64 *)(p), (v))
#define bc_pause() YieldProcessor()
#define bc_yield() SwitchToThread()
static int64_t bc_monotonic_ns(void) {
    LARGE_INTEGER ticks, ticks_per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&ticks_per_second);
    return (int64_t)(ticks.QuadPart * (1e9 / ticks_per_second.QuadPart));
}
#else
#include <sched.h>
#include <time.h>
#define bc_atomic_load(p) __atomic_load_n((p), __ATOMIC_SEQ_CST)
#define bc_atomic_fetch_add(p, v) __atomic_fetch_add((p), (v), __ATOMIC_SEQ_CST)
#define bc_atomic_exchange(p, v) __atomic_exchange_n((p), (v), __ATOMIC_SEQ_CST)
#define bc_yield() sched_yield()
static int64_t bc_monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
#if defined(__x86_64__)
#define bc_pause() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define bc_pause() __asm__ __volatile__("yield")
#else
#define bc_pause() ((void)0)
#endif
#endif

#endif
