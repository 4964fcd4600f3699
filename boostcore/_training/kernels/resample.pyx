"""Random samples of rows or features, for bagging and for AdaBoost's weighted bootstrap.

A sample is returned as a float64 count per item, which a learner can use as sample weights. Draw i
depends only on the seed and on i, so a sample does not depend on the number of threads.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from boostcore._runtime.memory cimport Arena
from boostcore._runtime.random cimport derive_seed, scale_to_range
from boostcore._runtime.simd.simd cimport prefetch
from boostcore._runtime.thread_pool cimport ThreadPool, count_blocks

import numpy as np

from boostcore._thresholds import speed

cdef enum:
    DRAWS_PER_TASK = 256  # the length of a stack array
    # The threads compute this many draws into a buffer, which the calling thread then counts.
    DRAWS_PER_CHUNK = 65536

cdef int64_t MIN_DRAWS_TO_RELEASE_GIL = speed.MIN_BOOTSTRAP_DRAWS_TO_RELEASE_GIL


def derive_child_seed(uint64_t seed, uint64_t counter):
    """Return an independent seed for item `counter`, such as one estimator of an ensemble."""
    return derive_seed(seed, counter)


def sample_without_replacement(uint32_t n_items, uint32_t n_selected, uint64_t seed):
    """Return an array of `n_items` zeros and ones, with `n_selected` ones at random indices."""
    cdef Arena arena = Arena()
    result = np.empty(n_items)
    cdef double* counts = <double*>arena.pin_array(result, "f8")
    cdef uint32_t item, is_selected, n_remaining = n_selected
    with nogil:
        # Knuth's Algorithm S: select each item with probability n_remaining / (n_items - item).
        for item in range(n_items):
            is_selected = scale_to_range(derive_seed(seed, item), n_items - item) < n_remaining
            counts[item] = is_selected
            n_remaining -= is_selected
    return result


cdef class BootstrapSampler:
    """Sample rows with replacement, with probability proportional to weight, by inverse CDF lookup.

    A row of weight k is drawn exactly as often as k consecutive rows of weight 1 would be. All
    weights are 1 until `set_weights` is called.
    """

    cdef Py_ssize_t n_rows
    cdef double total_weight
    cdef double* cumulative_weights  # inclusive; NULL if all weights are 1
    # Replaces a binary search. [0, total_weight) is divided into `n_rows` equal buckets, and this
    # holds, for each, the last row whose interval starts in an earlier bucket (or row 0).
    cdef uint32_t* guide_table
    cdef Arena arena

    def __cinit__(self, Py_ssize_t n_rows):
        self.arena, self.n_rows, self.total_weight = Arena(), n_rows, n_rows

    def set_weights(self, integer_weights):
        """Set an integer-valued float64 weight per row. No thread may be sampling meanwhile."""
        cdef Arena call_arena = Arena()
        cdef const double* weights = <const double*>call_arena.pin_array(integer_weights, "f8")
        cdef Py_ssize_t row, bucket, n_rows = self.n_rows
        cdef size_t guide_bytes = sizeof(uint32_t) * (n_rows + 2)
        cdef double total = 0, buckets_per_weight
        cdef uint32_t last_row = 0
        if self.cumulative_weights == NULL:
            self.cumulative_weights = <double*>self.arena.allocate_zeros(sizeof(double) * n_rows)
            self.guide_table = <uint32_t*>self.arena.allocate_zeros(guide_bytes)
        cdef double* cumulative_weights = self.cumulative_weights
        cdef uint32_t* guide_table = self.guide_table
        with nogil:
            for row in range(n_rows):
                total += weights[row]
                cumulative_weights[row] = total
            self.total_weight, buckets_per_weight = total, n_rows / total
            memset(guide_table, 0, guide_bytes)
            for row in range(1, n_rows):
                bucket = <Py_ssize_t>(cumulative_weights[row - 1] * buckets_per_weight)
                guide_table[bucket + 1] = <uint32_t>row
            for bucket in range(n_rows + 1):
                guide_table[bucket] = last_row = max(last_row, guide_table[bucket])

    def sample_counts(self, int64_t n_draws, uint64_t seed, ThreadPool thread_pool):
        """Return how many of `n_draws` draws selected each row.

        Several threads may call this concurrently, each with its own `thread_pool`.
        """
        cdef Arena call_arena = Arena()
        result = np.zeros(self.n_rows)
        cdef double* counts = <double*>call_arena.pin_array(result, "f8")
        cdef size_t buffer_bytes = sizeof(uint32_t) * min(n_draws, DRAWS_PER_CHUNK)
        cdef BootstrapContext chunk = BootstrapContext(
            <void*>self, seed, 0, 0, <uint32_t*>call_arena.allocate_zeros(buffer_bytes)
        )
        if n_draws < MIN_DRAWS_TO_RELEASE_GIL:
            count_draws(&chunk, n_draws, counts, thread_pool)
        else:
            with nogil:
                count_draws(&chunk, n_draws, counts, thread_pool)
        return result

    cdef void draw_rows(
        self, uint64_t seed, int64_t first_draw, int64_t n_draws, uint32_t* rows
    ) noexcept nogil:
        """Write the rows of `n_draws` consecutive draws, at most DRAWS_PER_TASK.

        Each step is a separate loop, so that the cache misses of different draws overlap.
        """
        cdef double points[DRAWS_PER_TASK]  # uniform in [0, total_weight)
        cdef const double* cumulative_weights = self.cumulative_weights
        cdef const uint32_t* guide_table = self.guide_table
        cdef double total = self.total_weight, buckets_per_weight = self.n_rows / total
        cdef Py_ssize_t i, row
        for i in range(n_draws):
            # With 52 random bits, the product cannot round up to `total`.
            points[i] = <int64_t>(derive_seed(seed, first_draw + i) >> 12) * 2.0**-52 * total
            rows[i] = <int32_t>(points[i] * buckets_per_weight)
        if cumulative_weights == NULL:
            return  # each bucket is one row
        for i in range(n_draws):
            rows[i] = guide_table[rows[i]]
        for i in range(n_draws):
            prefetch(cumulative_weights + rows[i])
        # Three branchless steps of a linear search finish most draws, and a loop finishes the rest.
        for i in range(n_draws):
            row = rows[i]
            row += cumulative_weights[row] <= points[i]
            row += cumulative_weights[row] <= points[i]
            rows[i] = <uint32_t>row + (cumulative_weights[row] <= points[i])
        for i in range(n_draws):
            while cumulative_weights[rows[i]] <= points[i]:
                rows[i] += 1


cdef struct BootstrapContext:
    # One chunk of draws.
    void* sampler  # the BootstrapSampler
    uint64_t seed
    int64_t first_draw, n_draws
    uint32_t* rows  # receives the row of each draw


cdef int count_draws(
    BootstrapContext* chunk, int64_t n_draws, double* counts, ThreadPool thread_pool
) except -1 nogil:
    """Make `n_draws` draws, one chunk at a time, and increment the `counts` of their rows."""
    cdef Py_ssize_t i
    while chunk.first_draw < n_draws:
        chunk.n_draws = min(n_draws - chunk.first_draw, <int64_t>DRAWS_PER_CHUNK)
        thread_pool.run_parallel(run_draw_task, chunk, count_blocks(chunk.n_draws, DRAWS_PER_TASK))
        for i in range(chunk.n_draws):
            counts[chunk.rows[i]] += 1
        chunk.first_draw += chunk.n_draws
    return 0


cdef int run_draw_task(void* task_context, Py_ssize_t task_index, int thread_index) except -1 nogil:
    cdef BootstrapContext chunk = (<BootstrapContext*>task_context)[0]
    cdef int64_t start = task_index * DRAWS_PER_TASK
    (<BootstrapSampler>chunk.sampler).draw_rows(
        chunk.seed, chunk.first_draw + start, min(chunk.n_draws - start, <int64_t>DRAWS_PER_TASK),
        chunk.rows + start,
    )
    return 0
