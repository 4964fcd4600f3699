from libc.stdint cimport uint8_t, uint32_t, uint64_t

from boostcore._kernels.types cimport BinnedColumn, Node, Span


cdef Py_ssize_t list_bitset_rows(
    const uint64_t* row_bitset, Span span, uint32_t* rows
) noexcept nogil
cdef Py_ssize_t extract_child_rows(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns, bint is_left,
    uint64_t* row_bitset, Span span, uint32_t* rows,
) noexcept nogil
cdef void flag_left_rows(
    const Node* node, const uint32_t* category_bitsets, const BinnedColumn* columns,
    Py_ssize_t first_row, Py_ssize_t n_rows, uint8_t* flags,
) noexcept nogil
