"""Threads, memory and CPU support for all other packages. Nothing here is specific to trees.

- `thread_pool`: executes indexed tasks in parallel, without the GIL.
- `parallel_policy`: resolves `n_jobs` to a thread count.
- `memory`: allocations and array pointers for Cython code.
- `random`: counter-based random numbers.
- `progress`: progress bars and log lines.
- `cpu`, `dispatch`: detect the CPU's instruction sets, and select the kernel builds to import.
- `simd`: portable vector primitives.
"""
