"""A row-major (CSR) index of the features that are too sparse to benefit from histograms.

For these features, `SparseSplitter` (`gradient/sparse_splitter.pyx`) stores one `GainBound` per
node and feature, which determines an upper bound on the gain. It updates the bounds by visiting a
node's rows, and this index gives it the features in which each row has an entry. An *entry* is a
value outside the feature's default bin, which is the bin of zero.

The index consists of `IndexBlock`s. They are not feature blocks, and are unrelated to the
SPARSE_CSR format of the histogram kernel.

The gain bounds of a node are stored at the end of its histogram, in `bytes_per_node` bytes::

    [ BoundsHeader | per block: int64 count of bounds in use | per feature: GainBound ]
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t

from boostcore._data.binning.kernels.bin_mapper cimport BinnedColumns
from boostcore._kernels.sparse_transpose cimport get_entry_bin, transpose_to_csr
from boostcore._kernels.types cimport BinnedColumn
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._tree.kernels.sparse_types cimport GainBound

import numpy as np


cdef struct SparseIndexContext:
    const IndexBlock* blocks
    const BinnedColumn* columns
    Py_ssize_t n_rows, min_rows


cdef class SparseRowIndex:
    """One `IndexBlock` per group of features. Immutable after construction.

    Parameters
    ----------
    columns : BinnedColumns
        The column-major bins.
    groups : list of list of int
        The features of each block: at most 65,536 sparse columns. May be empty.
    min_rows : int
        The minimum number of rows in a leaf.
    thread_pool : ThreadPool
        Used only during construction.
    """

    def __cinit__(
        self, BinnedColumns columns, list groups, Py_ssize_t min_rows, ThreadPool thread_pool
    ):
        cdef IndexBlock* block
        cdef Py_ssize_t i, n_entries
        self.arena, self.n_blocks = Arena(), len(groups)
        self.blocks = <IndexBlock*>self.arena.allocate_zeros(self.n_blocks * sizeof(IndexBlock))
        block = self.blocks
        for group in groups:
            block.features = <const int32_t*>self.arena.pin_array(np.array(group, "i4"), "i4")
            block.n_features, block.first_feature = len(group), <int32_t>self.n_features
            n_entries = 0
            for i in range(block.n_features):
                n_entries += columns.items[block.features[i]].n_sparse_entries
                self.max_bins = max(self.max_bins, columns.items[block.features[i]].n_bins)
            block.is_indicator = <uint8_t*>self.arena.allocate_zeros(block.n_features)
            block.row_starts = <int64_t*>self.arena.allocate_zeros(8 * (columns.n_rows + 1))
            block.feature_indices = <uint16_t*>self.arena.allocate_zeros(2 * n_entries)
            self.max_block_features = max(self.max_block_features, block.n_features)
            self.n_features += block.n_features
            block += 1
        if groups:
            self.bytes_per_node = (
                sizeof(BoundsHeader) + 8 * self.n_blocks + self.n_features * sizeof(GainBound)
            )
        cdef SparseIndexContext task_context = SparseIndexContext(
            self.blocks, columns.items, columns.n_rows, min_rows
        )
        with nogil:
            thread_pool.run_parallel(fill_block_task, &task_context, self.n_blocks)


cdef int fill_block_task(
    void* task_context, Py_ssize_t block_index, int thread_index
) except -1 nogil:
    """Write the CSR index and the `is_indicator` flags of one block."""
    cdef SparseIndexContext arguments = (<SparseIndexContext*>task_context)[0]
    cdef const IndexBlock* block = &arguments.blocks[block_index]
    cdef Py_ssize_t i
    transpose_to_csr(
        arguments.columns, block.features, NULL, block.n_features, arguments.n_rows,
        <int64_t*>block.row_starts, <uint16_t*>block.feature_indices,
    )
    for i in range(block.n_features):
        (<uint8_t*>block.is_indicator)[i] = is_indicator_feature(
            &arguments.columns[block.features[i]], arguments.min_rows
        )
    return 0


cdef bint is_indicator_feature(const BinnedColumn* column, Py_ssize_t min_rows) noexcept nogil:
    """Return whether the only valid split of `column` separates all entries from the default bin.

    That is the case if no entry is below the default bin, and fewer than `min_rows` are above the
    bin that follows it.
    """
    cdef Py_ssize_t entry, n_higher = 0
    for entry in range(column.n_sparse_entries):
        if get_entry_bin(column, entry) < column.default_bin:
            return False
        n_higher += get_entry_bin(column, entry) > column.default_bin + 1
    return n_higher < min_rows
