from libc.stdint cimport int32_t, uint16_t

from boostcore._data.binning.kernels.column_reader cimport ColumnReader
from boostcore._kernels.types cimport BinnedColumn
from boostcore._runtime.memory cimport Arena


# The search structure for one feature's edges. A uniform grid divides the range of the edges into
# slots. One multiplication finds a value's slot, and a short binary search within it finds the bin.
cdef struct EdgeLookup:
    const double* edges  # ascending, padded with infinity; NULL if the values are category indices
    const uint16_t* n_edges_below  # for each slot, the number of edges in lower slots
    double origin, scale, last_slot  # slot = clip((value - origin) * scale, 0, last_slot)
    int n_edges
    int first_step  # of the binary search: the largest power of two <= the edges in any one slot


cdef inline int search_bin(const double* edges, Py_ssize_t n_edges, double value) noexcept nogil:
    """Return the bin of `value` by a branch-free binary search over all `edges`."""
    cdef Py_ssize_t half, n_below = 0
    while n_edges > 1:
        half = n_edges // 2
        # `x & -condition` is x if the condition is true, and 0 otherwise.
        n_below += half & -<Py_ssize_t>(edges[n_below + half - 1] < value)
        n_edges -= half
    if n_edges:
        n_below += edges[n_below] < value
    return <int>n_below + 1 if value == value else 0


cdef inline int32_t find_slot(double value, const EdgeLookup* lookup) noexcept nogil:
    """Return the grid slot of `value`, or 0 for NaN.

    Rounding errors are harmless: the search only requires that the slot is monotonic in `value`.
    """
    cdef double slot = (value - lookup.origin) * lookup.scale
    slot = slot if slot > 0 else 0.0
    return <int32_t>(slot if slot < lookup.last_slot else lookup.last_slot)


cdef inline int find_bin(const EdgeLookup* lookup, double value) noexcept nogil:
    """Return the bin of a single value."""
    cdef int n_below, step = lookup.first_step
    if value != value:
        return 0
    if lookup.edges == NULL:
        return <int>value + 1
    n_below = lookup.n_edges_below[find_slot(value, lookup)]
    while step:
        n_below += step & -<int>(value > lookup.edges[n_below + step - 1])
        step >>= 1
    return n_below + 1


cdef class BinMapper:
    cdef EdgeLookup* lookups  # one per column
    cdef Arena arena
    cdef void map_sparse_rows(
        self, ColumnReader reader, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_rows,
        void* bins, bint is_uint16,
    ) noexcept nogil
    cdef void map_rows(
        self, ColumnReader reader, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_rows,
        void* bins, bint is_uint16,
    ) noexcept nogil


cdef class BinnedColumns:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef bint has_mixed_storage  # whether any column is uint16 ("wide") or sparse
    cdef bint has_sparse
    cdef BinnedColumn* items  # one per column
    cdef Arena arena
    cdef BinnedColumns parent  # in a result of `to_row_major`, the owner of the sparse columns
