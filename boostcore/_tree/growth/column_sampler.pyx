"""Feature subsampling per tree and per node.

`TreeGrower` samples the features of each tree, and `Splitter` samples those of each node from them.
A sample is a *mask*, with one byte per feature that is 1 if it is selected. The tree's sample also
determines which columns of each feature block (see `RowMajorBins`) the histogram kernel processes.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from boostcore._runtime.random cimport derive_seed, scale_to_range
from boostcore._runtime.thread_pool cimport count_blocks
from boostcore._tree.kernels.histogram cimport DENSE_UINT8, SPARSE_CSR, FeatureBlock
from boostcore._tree.kernels.prefix_sums cimport BlockFeature

from boostcore._thresholds import speed

cdef int MAX_COLUMNS_PER_SELECTED_COLUMN = speed.MAX_COLUMNS_PER_SELECTED_COLUMN


cdef class ColumnSampler:
    """Samples features without replacement. It is not thread-safe.

    Parameters
    ----------
    row_major_bins : RowMajorBins
        The feature blocks.
    features_per_tree : int
        The sample size for a tree.
    features_per_node : int
        The sample size for a node; at most `features_per_tree`.
    """

    def __cinit__(
        self, RowMajorBins row_major_bins, Py_ssize_t features_per_tree,
        Py_ssize_t features_per_node,
    ):
        cdef int32_t feature, block_index
        self.arena, self.row_major_bins = Arena(), row_major_bins
        self.n_features = row_major_bins.columns.n_columns
        self.features_per_tree, self.features_per_node = features_per_tree, features_per_node
        self.tree_mask = <uint8_t*>self.arena.allocate_zeros(self.n_features)
        self.column_selections = <ColumnSelection*>self.arena.allocate_zeros(
            row_major_bins.n_blocks * sizeof(ColumnSelection)
        )
        self.all_features = <int32_t*>self.arena.allocate_zeros(4 * self.n_features)
        self.tree_features = <int32_t*>self.arena.allocate_zeros(4 * self.n_features)
        self.shuffled_features = <int32_t*>self.arena.allocate_zeros(4 * self.n_features)
        self.allowed_features = <int32_t*>self.arena.allocate_zeros(4 * self.n_features)
        for feature in range(self.n_features):
            self.all_features[feature] = feature
        for block_index in range(row_major_bins.n_blocks):
            self.column_selections[block_index].indices = <int32_t*>self.arena.allocate_zeros(
                4 * row_major_bins.blocks[block_index].n_columns
            )

    cdef void sample_tree_features(self, uint64_t seed) noexcept nogil:
        """Set `tree_mask`, `tree_features` and `column_selections` for a new tree."""
        self.sample_features(
            self.all_features, self.n_features, self.features_per_tree, seed, self.tree_mask
        )
        memcpy(self.tree_features, self.shuffled_features, 4 * self.features_per_tree)
        self.select_block_columns(self.tree_mask)

    cdef void select_block_columns(self, const uint8_t* feature_mask) noexcept nogil:
        """Set `column_selections` so that they include every feature in `feature_mask`."""
        cdef const FeatureBlock* block
        cdef const BlockFeature* feature
        cdef ColumnSelection* selection
        cdef Py_ssize_t block_index, i
        cdef int n_selected
        for block_index in range(self.row_major_bins.n_blocks):
            block = &self.row_major_bins.blocks[block_index]
            selection, n_selected = &self.column_selections[block_index], 0
            for i in range(block.n_features):
                feature = &self.row_major_bins.block_features[block.first_feature + i]
                if feature_mask[feature.feature]:
                    # The features of a bundle are adjacent, and share one column.
                    if n_selected == 0 or selection.indices[n_selected - 1] != feature.column:
                        selection.indices[n_selected] = feature.column
                        n_selected += 1
            # The sparse kernel cannot skip columns. The unrolled uint8 kernel cannot either, but it
            # is faster than the general one unless few columns are selected.
            if block.format == SPARSE_CSR or (
                block.format == DENSE_UINT8
                and MAX_COLUMNS_PER_SELECTED_COLUMN * n_selected > block.n_columns
            ):
                n_selected = block.n_columns
                for i in range(block.n_columns):
                    selection.indices[i] = i
            selection.n_columns = n_selected

    cdef const uint8_t* sample_node_features(
        self, uint64_t seed, const uint8_t* allowed_mask, uint8_t* output_mask
    ) noexcept nogil:
        """Return the feature mask of a node: `output_mask`, or `tree_mask` if that is equal.

        `allowed_mask` is the result of the interaction constraints, or NULL. The sample contains
        the fraction `features_per_node / features_per_tree` of the allowed features, rounded up.
        """
        cdef Py_ssize_t i, n_selected, n_allowed = 0
        if allowed_mask == NULL and self.features_per_node >= self.features_per_tree:
            return self.tree_mask
        for i in range(self.features_per_tree):
            self.allowed_features[n_allowed] = self.tree_features[i]
            if allowed_mask == NULL or allowed_mask[self.tree_features[i]]:
                n_allowed += 1
        n_selected = count_blocks(n_allowed * self.features_per_node, self.features_per_tree)
        self.sample_features(self.allowed_features, n_allowed, n_selected, seed, output_mask)
        return output_mask

    cdef void sample_features(
        self, const int32_t* candidates, Py_ssize_t n_candidates, Py_ssize_t n_selected,
        uint64_t seed, uint8_t* output_mask,
    ) noexcept nogil:
        """Select `n_selected` of `candidates` with a partial Fisher-Yates shuffle.

        The result is written to both `output_mask` and `shuffled_features[:n_selected]`.
        """
        cdef int32_t* features = self.shuffled_features
        cdef Py_ssize_t i, j
        memcpy(features, candidates, 4 * n_candidates)
        memset(output_mask, 0, self.n_features)
        for i in range(n_selected):
            j = i + scale_to_range(derive_seed(seed, i), <uint32_t>(n_candidates - i))
            features[i], features[j] = features[j], features[i]
            output_mask[features[i]] = 1
