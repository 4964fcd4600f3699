"""Feature screening: on wide data, restrict each tree to a subset chosen by the gains at its root.

The root is searched with all features. Its descendants use only the `n_screened_features` features
with the largest gains there, and build no histograms for the others.

A feature that matters only through an interaction has no gain at the root. Therefore about as many
features again are kept at random, and one tree in `unscreened_tree_period` keeps all features.
"""

from libc.stdint cimport uint8_t
from libc.stdlib cimport qsort

from boostcore._runtime.random cimport derive_seed, scale_to_range
from boostcore._runtime.thread_pool cimport count_blocks
from boostcore._tree.gradient.quantizer cimport GradientQuantizer
from boostcore._tree.growth.splitter cimport NodeTask
from boostcore._tree.histogram.row_major_bins cimport RowMajorBins
from boostcore._tree.kernels.prefix_sums cimport BlockFeature
from boostcore._tree.kernels.split cimport SplitInfo, reset_split

from boostcore._thresholds import speed

cdef Py_ssize_t SCREENING_FEATURES_PER_TASK = speed.SCREENING_FEATURES_PER_TASK


cdef class ScreeningSplitter(GradientSplitter):
    def __cinit__(self, RowMajorBins row_major_bins, GradientQuantizer quantizer, config):
        self.n_screened_features = config.n_screened_features
        self.unscreened_tree_period = config.unscreened_tree_period
        self.root_gains = <FeatureGain*>self.arena.allocate_zeros(
            row_major_bins.n_block_features * sizeof(FeatureGain)
        )

    cdef int run_jobs(self) except -1 nogil:
        """Run the jobs. After the root's job, screen the features for the rest of the tree."""
        cdef const NodeTask* root = self.jobs.nodes
        cdef Py_ssize_t rank, random_draw, n_features = self.row_major_bins.n_block_features
        cdef int32_t feature
        cdef uint8_t* is_splittable
        GradientSplitter.run_jobs(self)
        if self.n_jobs == 0 or root.node != 0:
            return 0
        if (root.seed >> 32) % self.unscreened_tree_period == 0:
            return 0
        self.thread_pool.run_parallel(
            compute_root_gains, <void*>self, count_blocks(n_features, SCREENING_FEATURES_PER_TASK)
        )
        qsort(self.root_gains, n_features, sizeof(FeatureGain), compare_by_descending_gain)
        is_splittable = self.get_splittable_mask(root.histogram)
        for rank in range(n_features):
            if rank < self.n_screened_features and self.root_gains[rank].gain > 0:
                continue
            feature = self.root_gains[rank].feature
            # The complement separates this random stream from the column sampler's.
            random_draw = scale_to_range(
                derive_seed(root.seed, ~feature), self.column_sampler.n_features
            )
            if random_draw >= self.n_screened_features:
                is_splittable[feature] = self.column_sampler.tree_mask[feature] = False
        self.column_sampler.select_block_columns(self.column_sampler.tree_mask)
        return 0


cdef int compare_by_descending_gain(const void* first, const void* second) noexcept nogil:
    """Compare for `qsort`. Ties are ordered by feature index, since `qsort` is not stable."""
    cdef FeatureGain a = (<FeatureGain*>first)[0], b = (<FeatureGain*>second)[0]
    if a.gain == b.gain:
        return a.feature - b.feature
    return 1 if a.gain < b.gain else -1


cdef int compute_root_gains(
    void* splitter, Py_ssize_t task_index, int thread_index
) except -1 nogil:
    """Fill one range of `root_gains`. The normal search keeps only the best feature's gain."""
    cdef const NodeTask* root = (<ScreeningSplitter>splitter).jobs.nodes
    cdef Py_ssize_t n_features = (<ScreeningSplitter>splitter).row_major_bins.n_block_features
    cdef Py_ssize_t i, start = task_index * SCREENING_FEATURES_PER_TASK
    cdef const BlockFeature* feature
    cdef SplitInfo split
    for i in range(start, min(start + SCREENING_FEATURES_PER_TASK, n_features)):
        feature = &(<ScreeningSplitter>splitter).row_major_bins.block_features[i]
        reset_split(0, &split)
        if (<ScreeningSplitter>splitter).column_sampler.tree_mask[feature.feature]:
            (<ScreeningSplitter>splitter).search_feature(root, feature, thread_index, &split)
        (<ScreeningSplitter>splitter).root_gains[i] = FeatureGain(split.gain, feature.feature)
    return 0
