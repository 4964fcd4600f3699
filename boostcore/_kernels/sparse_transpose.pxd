"""Lookups in sparse columns, which store an entry only for each row outside their default bin."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from boostcore._kernels.types cimport BinnedColumn


cdef inline Py_ssize_t find_lower_bound(
    const uint32_t* rows, Py_ssize_t n_rows, Py_ssize_t row
) noexcept nogil:
    """Return the index of the first of the ascending `rows` that is >= `row`, or `n_rows`."""
    cdef Py_ssize_t half, index = 0
    if n_rows == 0:
        return 0
    while n_rows > 1:
        half = n_rows // 2
        # Branchless binary search: the negated comparison is a mask of all ones or all zeros.
        index += half & -<Py_ssize_t>(rows[index + half - 1] < row)
        n_rows -= half
    return index + (rows[index] < row)


cdef inline uint32_t get_entry_bin(const BinnedColumn* column, Py_ssize_t entry) noexcept nogil:
    """Return the bin of the entry at index `entry`."""
    return (<const uint16_t*>column.bins)[entry] ^ column.default_bin


cdef inline uint32_t find_sparse_bin(const BinnedColumn* column, Py_ssize_t row) noexcept nogil:
    """Return the bin of `row`, by binary search."""
    cdef Py_ssize_t entry = find_lower_bound(column.sparse_rows, column.n_sparse_entries, row)
    if entry < column.n_sparse_entries and column.sparse_rows[entry] == row:
        return get_entry_bin(column, entry)
    return column.default_bin


cdef void transpose_to_csr(
    const BinnedColumn* columns, const int32_t* features, const int32_t* bin_offsets,
    Py_ssize_t n_features, Py_ssize_t n_rows, int64_t* row_starts, uint16_t* codes,
) noexcept nogil
