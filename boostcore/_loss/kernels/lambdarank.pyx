"""The discounted cumulative gain (DCG) and the LambdaMART gradients of one query.

A row's *rank* is its zero-based position by descending score. Each pair of rows contributes the
gradient of a logistic loss on their score difference, times the change in NDCG that swapping them
would cause. As with LightGBM's `lambdarank_norm`, a pair's gradient is divided by the absolute
score difference plus an offset, and a query's gradients and hessians are scaled by log2(1 + s) / s,
where s is the sum of the absolute pair gradients, counting each pair once for each of its rows.
"""

from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from boostcore._kernels.exp_log cimport exp_float, log_double
from boostcore._runtime.simd.simd cimport float_to_bits

from boostcore._thresholds import model

cdef enum:
    PADDING_ROWS = 8  # arrays are padded to a multiple of this, so vector loops need no remainder
    # Up to this many rows, a vectorized quadratic enumeration sort is faster than qsort.
    ENUMERATION_SORT_MAX_ROWS = 600

cdef float SCORE_DIFFERENCE_OFFSET = model.LAMBDARANK_SCORE_DIFFERENCE_OFFSET
cdef double MIN_NORMALIZED_GRADIENT_SUM = model.LAMBDARANK_MIN_NORMALIZED_GRADIENT_SUM


cdef struct SortedQuery:
    # Indexed by rank, and padded to a multiple of PADDING_ROWS.
    float* scores  # relative to the top score, so at most 0
    float* exp_scores
    float* gains
    float* discounts
    float* gradients
    float* hessians


cdef inline Py_ssize_t pad_row_count(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + PADDING_ROWS - 1) // PADDING_ROWS * PADDING_ROWS


cdef int compare_int64(const void* first, const void* second) noexcept nogil:
    cdef int64_t a = (<const int64_t*>first)[0], b = (<const int64_t*>second)[0]
    return (a > b) - (a < b)


cdef inline void argsort_scores(
    const double* scores, Py_ssize_t n_rows, int32_t* keys, int64_t* order
) noexcept nogil:
    """Write the rows to `order` by descending float32 score; a stable sort. `keys` is scratch."""
    cdef Py_ssize_t i, j, n_padded_rows = pad_row_count(n_rows)
    cdef int32_t bits, rank, key
    for i in range(n_rows):
        # Subtracting from 0.0 never yields -0.0. Inverting the magnitude bits of negative values
        # makes the integers sort as the floats do.
        bits = float_to_bits(<float>(0.0 - scores[i]))
        keys[i] = bits ^ (bits >> 31 & 0x7FFFFFFF)
    if n_rows > ENUMERATION_SORT_MAX_ROWS:
        # The row index in the low 32 bits breaks ties.
        for i in range(n_rows):
            order[i] = keys[i] * 0x100000000LL + i
        qsort(order, n_rows, sizeof(int64_t), compare_int64)
        for i in range(n_rows):
            order[i] &= 0xFFFFFFFFLL
        return
    for i in range(n_rows, n_padded_rows):
        keys[i] = 0x7FFFFFFF
    memset(order, 0xFF, sizeof(int64_t) * n_rows)  # -1 marks a free rank
    for i in range(n_rows):
        # A row's rank is the number of smaller keys. A tied row takes the next free rank.
        rank, key = 0, keys[i]
        for j in range(n_padded_rows):
            rank += keys[j] < key
        while order[rank] >= 0:
            rank += 1
        order[rank] = i


cdef inline double compute_block_gradients(
    SortedQuery query, Py_ssize_t first_rank, Py_ssize_t n_ranks, Py_ssize_t n_paired_ranks,
    float inverse_ideal_dcg, float score_difference_offset,
) noexcept nogil:
    """Pair `n_ranks` ranks with the top `n_paired_ranks`, and write their gradients and hessians.

    Returns the sum of the absolute pair gradients. A pair is evaluated once for each of its rows.
    That doubles the arithmetic, but no sum crosses vector lanes, which is faster and gives the same
    bits at any vector width.
    """
    # Local arrays cannot alias the query's, which allows the loops to vectorize.
    cdef float gradients[RANKS_PER_BLOCK]
    cdef float hessians[RANKS_PER_BLOCK]
    cdef float abs_sums[RANKS_PER_BLOCK]
    cdef float pair_lambdas[RANKS_PER_BLOCK]  # negative gradients
    cdef float pair_hessians[RANKS_PER_BLOCK]
    cdef float other_gain, other_exp_score, other_score, other_discount
    cdef float gain_difference, exp_score, misorder_probability, signed_ndcg_change, pair_lambda
    cdef float zero = 0, unity = 1
    cdef Py_ssize_t i, other_rank, n_padded_ranks = pad_row_count(n_ranks)
    cdef double total = 0
    for i in range(RANKS_PER_BLOCK):
        gradients[i] = hessians[i] = abs_sums[i] = pair_lambdas[i] = pair_hessians[i] = 0
    for other_rank in range(n_paired_ranks):
        other_gain, other_exp_score = query.gains[other_rank], query.exp_scores[other_rank]
        other_score, other_discount = query.scores[other_rank], query.discounts[other_rank]
        for i in range(n_padded_ranks):
            gain_difference = query.gains[first_rank + i] - other_gain
            exp_score = query.exp_scores[first_rank + i]
            # The modeled probability that the less relevant row ranks above the more relevant one.
            misorder_probability = (other_exp_score if gain_difference > zero else exp_score) / (
                other_exp_score + exp_score
            )
            signed_ndcg_change = (
                gain_difference * fabsf(other_discount - query.discounts[first_rank + i])
                * inverse_ideal_dcg
            )
            pair_lambda = misorder_probability * (
                signed_ndcg_change
                / (score_difference_offset + fabsf(other_score - query.scores[first_rank + i]))
            )
            pair_lambdas[i] = pair_lambda
            pair_hessians[i] = fabsf(pair_lambda) * (unity - misorder_probability)
        for i in range(RANKS_PER_BLOCK):
            gradients[i] -= pair_lambdas[i]
            hessians[i] += pair_hessians[i]
            abs_sums[i] += fabsf(pair_lambdas[i])
    for i in range(n_ranks):
        query.gradients[first_rank + i], query.hessians[first_rank + i] = gradients[i], hessians[i]
        total += abs_sums[i]
    return total


cdef double evaluate_query(QueryView query, void* scratch) noexcept nogil:
    """Return the DCG at `ndcg_at`, and write the gradients and hessians unless they are NULL."""
    cdef Py_ssize_t block, rank, row, n_rows = query.n_rows, stride = pad_row_count(n_rows)
    # The scratch memory holds `order`, the six arrays of SortedQuery, and the sort keys.
    cdef int64_t* order = <int64_t*>scratch
    cdef float* arrays = <float*>(order + stride)
    cdef SortedQuery sorted_query = SortedQuery(
        arrays, arrays + stride, arrays + 2 * stride, arrays + 3 * stride, arrays + 4 * stride,
        arrays + 5 * stride,
    )
    cdef double dcg = 0, abs_sum = 0
    cdef float offset, normalization = 1
    argsort_scores(query.scores, n_rows, <int32_t*>(arrays + 6 * stride), order)
    for rank in range(min(n_rows, query.ndcg_at)):
        dcg += query.gains[order[rank]] * query.discounts[rank]
    if query.gradients == NULL:
        return dcg
    memset(arrays, 0, sizeof(float) * 6 * stride)
    for rank in range(n_rows):
        row = order[rank]
        sorted_query.scores[rank] = <float>min(query.scores[row] - query.scores[order[0]], 0.0)
        sorted_query.gains[rank] = query.gains[row]
        sorted_query.discounts[rank] = query.discounts[rank]
    for rank in range(stride):
        sorted_query.exp_scores[rank] = exp_float(sorted_query.scores[rank])
    # If all scores are equal, as in the first round, an offset of 1 disables the division.
    offset = SCORE_DIFFERENCE_OFFSET if sorted_query.scores[n_rows - 1] else <float>1
    for block in range(
        (n_rows + RANKS_PER_BLOCK - 1) // RANKS_PER_BLOCK if query.inverse_ideal_dcg else 0
    ):
        rank = block * RANKS_PER_BLOCK
        abs_sum += compute_block_gradients(
            sorted_query, rank, min(n_rows - rank, <Py_ssize_t>RANKS_PER_BLOCK),
            n_rows if rank < query.truncation_level else query.truncation_level,
            <float>query.inverse_ideal_dcg, offset,
        )
    if abs_sum > MIN_NORMALIZED_GRADIENT_SUM:
        # The constant is 1 / ln(2).
        normalization = <float>(log_double(1 + abs_sum) * 1.4426950408889634 / abs_sum)
    for rank in range(n_rows):
        query.gradients[order[rank]] = sorted_query.gradients[rank] * normalization
        query.hessians[order[rank]] = sorted_query.hessians[rank] * normalization
    return dcg
