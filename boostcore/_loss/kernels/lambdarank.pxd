cdef enum:
    RANKS_PER_BLOCK = 32  # ranks whose gradients are accumulated together, in stack arrays


cdef struct QueryView:
    # The rows of one query. Arrays are indexed by row, except for `discounts`.
    Py_ssize_t n_rows
    const double* scores
    const float* gains  # 2**relevance - 1
    const double* discounts  # 1 / log2(rank + 2), by zero-based rank
    Py_ssize_t ndcg_at  # the number of top ranks that count in the DCG
    # A multiple of RANKS_PER_BLOCK. A pair has a gradient only if the zero-based rank of one of its
    # rows is less than this.
    Py_ssize_t truncation_level
    double inverse_ideal_dcg  # at `truncation_level`; 0 if all gains are 0
    float* gradients  # NULL to compute only the DCG
    float* hessians


cdef double evaluate_query(QueryView query, void* scratch) noexcept nogil


cdef inline size_t compute_scratch_bytes(Py_ssize_t n_rows) noexcept nogil:
    """Return the scratch size of `evaluate_query`: 36 bytes per padded row, rounded up."""
    return 40 * (n_rows + 8)
