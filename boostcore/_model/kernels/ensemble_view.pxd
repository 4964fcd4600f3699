from libc.stdint cimport int32_t, int64_t, uint32_t

from boostcore._data.binning.kernels.bin_mapper cimport BinMapper, BinnedColumns
from boostcore._data.binning.kernels.column_reader cimport ColumnReader
from boostcore._kernels.types cimport BinnedColumn, Node, TreeView
from boostcore._model.kernels.term_table cimport TermTable
from boostcore._runtime.memory cimport Arena


cdef struct TreeOffsets:
    # One row of TreeArrays.offsets: where a tree starts in each array. The order of the fields is
    # that of ARRAY_DTYPES in _model/tree_arrays.py.
    int64_t node, cover, gain, value, bitset


cdef class EnsembleView:
    cdef const TreeOffsets* offsets  # n_trees + 1 entries
    cdef const Node* nodes
    cdef const double* covers
    cdef const uint32_t* category_bitsets
    cdef const double* values
    cdef const int32_t* used_features  # ascending feature indices
    cdef int32_t* n_bins  # by feature index; 0 for an unused feature
    cdef Py_ssize_t n_trees, n_outputs, n_used_features
    cdef Py_ssize_t n_features  # largest used feature index + 1
    cdef bint has_uint16_bins  # whether some used feature has over 256 bins
    cdef BinMapper bin_mapper  # its column i is feature used_features[i]
    cdef TermTable term_table  # None unless some leaf is linear
    cdef Arena arena


cdef class BinnedBlock:
    cdef BinnedColumn* columns  # by feature index
    cdef Py_ssize_t first_row  # where the current block starts in `columns`
    cdef bint has_mixed_storage  # whether some column is uint16 or sparse
    cdef bint has_sparse
    cdef EnsembleView ensemble
    cdef ColumnReader reader  # the source is one of these two, and the other is None
    cdef BinnedColumns binned_source
    # Only with a term table: the block's raw values, of shape (max_rows, term_table.n_columns).
    cdef double* raw_values
    cdef ColumnReader raw_reader
    cdef Arena arena
    cdef void load_rows(self, Py_ssize_t first_row, Py_ssize_t n_rows) noexcept nogil
    cdef void load_raw_values(self, Py_ssize_t first_row, Py_ssize_t n_rows) noexcept nogil


cdef inline const int32_t* get_node_groups(
    EnsembleView ensemble, Py_ssize_t tree_index
) noexcept nogil:
    """Return a tree's part of `TermTable.node_groups`, or NULL if it has no linear terms."""
    if ensemble.term_table is None or not ensemble.term_table.has_terms[tree_index]:
        return NULL
    return ensemble.term_table.node_groups + ensemble.offsets[tree_index].node


cdef inline TreeView get_tree(EnsembleView ensemble, Py_ssize_t tree_index) noexcept nogil:
    cdef const TreeOffsets* offsets = ensemble.offsets + tree_index
    return TreeView(
        ensemble.nodes + offsets.node, offsets[1].node - offsets.node,
        ensemble.category_bitsets + offsets.bitset, ensemble.values + offsets.value,
        offsets[1].bitset > offsets.bitset,
    )
