"""Nearest-neighbor search that excludes the rows close to the query in row order."""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport abs

import numpy as np

cpdef enum:
    # Columns of the input. A constant lets the compiler reduce a distance to two SIMD instructions.
    N_SEARCH_COLUMNS = 32

cdef enum:
    # A candidate is one integer, [ distance | tie-breaking key | row ], so the minimum is the best.
    DISTANCE_SHIFT = 48
    TIE_KEY_SHIFT = 24
    FIELD_MASK = 0xFFFFFF


cdef inline uint64_t score_candidate(
    const uint8_t* values, const uint32_t* tie_keys, Py_ssize_t query, Py_ssize_t row
) noexcept nogil:
    cdef const uint8_t* first = values + query * N_SEARCH_COLUMNS
    cdef const uint8_t* second = values + row * N_SEARCH_COLUMNS
    cdef int column, distance = 0
    for column in range(N_SEARCH_COLUMNS):
        distance += abs(<int>first[column] - <int>second[column])
    cdef uint64_t tie_key = (tie_keys[query] ^ tie_keys[row]) & FIELD_MASK
    return <uint64_t>distance << DISTANCE_SHIFT | tie_key << TIE_KEY_SHIFT | <uint64_t>row


def find_nearest_rows(
    const uint8_t[:, ::1] values,
    const uint32_t[::1] tie_keys,
    const Py_ssize_t[::1] queries,
    const Py_ssize_t[::1] gaps,
):
    """Return, for each query row and gap, the nearest row that is more than `gap` rows away.

    The distance is L1. `values` has shape (n_rows, N_SEARCH_COLUMNS), with n_rows below 2**24 and
    above 2 * gaps[-1] + 1. `gaps` is ascending. `tie_keys` has a random number per row, which
    selects among equally near rows. The result has shape (len(queries), len(gaps)).
    """
    cdef Py_ssize_t n_rows = values.shape[0], index, gap_index, query, row, left, right
    cdef uint64_t best
    result = np.empty((queries.shape[0], gaps.shape[0]), np.int32)
    cdef int32_t[:, ::1] nearest = result
    with nogil:
        for index in range(queries.shape[0]):
            query, best = queries[index], <uint64_t>-1
            # Both ends advance toward the query, so each gap only adds candidates to the last.
            left, right = 0, n_rows
            for gap_index in reversed(range(gaps.shape[0])):
                for row in range(left, query - gaps[gap_index]):
                    best = min(best, score_candidate(&values[0, 0], &tie_keys[0], query, row))
                for row in range(query + gaps[gap_index] + 1, right):
                    best = min(best, score_candidate(&values[0, 0], &tie_keys[0], query, row))
                left = max(query - gaps[gap_index], 0)
                right = min(query + gaps[gap_index] + 1, n_rows)
                nearest[index, gap_index] = best & FIELD_MASK
    return result
