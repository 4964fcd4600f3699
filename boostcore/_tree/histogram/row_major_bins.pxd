"""Declarations of `row_major_bins.pyx`."""

from boostcore._data.binning.kernels.bin_mapper cimport BinnedColumns
from boostcore._kernels.types cimport BinnedColumn
from boostcore._runtime.memory cimport Arena
from boostcore._tree.histogram.sparse_index cimport SparseRowIndex
from boostcore._tree.kernels.histogram cimport FeatureBlock
from boostcore._tree.kernels.prefix_sums cimport BlockFeature


cdef class RowMajorBins:
    cdef readonly BinnedColumns columns  # the column-major bins of all features
    cdef readonly int n_blocks, n_block_features
    cdef Py_ssize_t total_padded_bins  # sum over the block features
    cdef Py_ssize_t max_accumulators  # maximum over the blocks
    cdef Py_ssize_t max_padded_bins  # maximum over the block features
    cdef FeatureBlock* blocks
    # The same bins as columns.items, but each unbundled feature of a DENSE_UINT8 block is a strided
    # view of that block.
    cdef BinnedColumn* row_major_columns
    cdef BlockFeature* block_features  # the features of all blocks, ordered by block and column
    # Only during construction: the column-major codes, indexed by block and column. The entry of a
    # block is NULL if it is filled from sparse input columns.
    cdef void*** source_codes
    cdef SparseRowIndex sparse_index
    cdef Arena arena

    cdef int allocate_codes(self, FeatureBlock* block, list bundles, bint is_sparse) except -1
    cdef int describe_columns(self, int block_index, list bundles, list bins, Arena pins) except -1
    cdef int transpose_sparse_columns(self, int block_index, list bundles) except -1
