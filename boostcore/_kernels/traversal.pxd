from libc.stdint cimport uint32_t

from boostcore._kernels.types cimport BinnedColumn, TreeView

cdef enum:
    # The scratch array of `find_leaves` needs 2 * n_rows + TRAVERSAL_MARGIN elements.
    TRAVERSAL_MARGIN = 32


cdef void find_leaves(
    const TreeView* tree, const BinnedColumn* columns, bint has_mixed_storage, Py_ssize_t first_row,
    Py_ssize_t n_rows, uint32_t* leaves, uint32_t* scratch,
) noexcept nogil
cdef void gather_node_values(
    const TreeView* tree, const double* node_values, const uint32_t* leaves, Py_ssize_t n_rows,
    double* row_values,
) noexcept nogil
cdef void add_leaf_values(
    const TreeView* tree, const uint32_t* leaves, Py_ssize_t n_rows, double* scores,
    Py_ssize_t n_outputs,
) noexcept nogil
