"""Convert sparse binned columns to compressed sparse row (CSR) format, by counting sort.

Histogram construction needs the entries of a node's rows, whereas the binned matrix stores entries
by column.
"""

from libc.string cimport memmove


cdef void transpose_to_csr(
    const BinnedColumn* columns, const int32_t* features, const int32_t* bin_offsets,
    Py_ssize_t n_features, Py_ssize_t n_rows, int64_t* row_starts, uint16_t* codes,
) noexcept nogil:
    """Write the entries of the sparse columns `features` to `codes`, grouped by row.

    An entry of features[i] has the code bin_offsets[i] + its bin, or i if `bin_offsets` is NULL.
    `row_starts` has `n_rows + 1` elements, which must be zero on entry. On return, the codes of a
    row are codes[row_starts[row]:row_starts[row + 1]].
    """
    cdef const BinnedColumn* column
    cdef Py_ssize_t i, entry, row
    cdef int64_t n_row_entries, n_preceding_entries = 0
    for i in range(n_features):
        column = &columns[features[i]]
        for entry in range(column.n_sparse_entries):
            row_starts[column.sparse_rows[entry]] += 1
    for row in range(n_rows):
        n_row_entries, row_starts[row] = row_starts[row], n_preceding_entries
        n_preceding_entries += n_row_entries
    for i in range(n_features):
        column = &columns[features[i]]
        for entry in range(column.n_sparse_entries):
            row = column.sparse_rows[entry]
            codes[row_starts[row]] = <uint16_t>(
                i if bin_offsets == NULL else bin_offsets[i] + get_entry_bin(column, entry)
            )
            row_starts[row] += 1
    # Each start has advanced to the start of the next row, so shift them back.
    memmove(row_starts + 1, row_starts, sizeof(int64_t) * n_rows)
    row_starts[0] = 0
