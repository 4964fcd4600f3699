"""Grow a sequence of classification stumps (trees of depth 1), as AdaBoost does by default.

This is faster than the general learner in two ways. The root's histogram contains the class weights
of both leaves, so no rows are partitioned. And a round of discrete AdaBoost changes the weights of
only some rows, so the root's histogram is updated instead of rebuilt:

    new histogram = previous histogram - histogram of (previous weight - new weight)

The sums are integers modulo 2**64, so the update is exact.
"""

from libc.string cimport memset

from boostcore._tree.growth.splitter cimport NodeTask, make_empty_node_task
from boostcore._tree.impurity.kernels.class_histograms cimport ChannelLayout, sum_left_child
from boostcore._tree.kernels.prefix_sums cimport BlockFeature

from boostcore._thresholds import speed

cdef Py_ssize_t STUMP_MAX_CHANGED_ROWS_PERCENT = speed.STUMP_MAX_CHANGED_ROWS_PERCENT


cdef class StumpBuilder:
    def __cinit__(self, ImpuritySplitter splitter):
        cdef size_t n_bytes = splitter.histogram_size * sizeof(double)
        self.arena, self.splitter = Arena(), splitter
        self.histogram = <double*>self.arena.allocate_zeros(n_bytes)
        self.difference_histogram = <double*>self.arena.allocate_zeros(n_bytes)

    cdef int grow_stump(self, double total_weight, uint64_t seed, TreeBuffer tree) except -1 nogil:
        """Write the best stump to `tree`. If none is found, return False and leave it as is."""
        cdef SplitInfo split
        cdef NodeTask root = make_empty_node_task(), differences = root
        root.node, root.histogram, root.best_split, root.seed = 0, self.histogram, &split, seed
        differences.node, differences.histogram = 0, self.difference_histogram
        # Restrict the root of the partition to the rows whose weight changed.
        self.splitter.pack_rows(total_weight, True)
        self.splitter.partition.select_nonzero_rows(self.splitter.channel_layout.packed_rows)
        self.splitter.column_sampler.sample_tree_features(seed)
        if (
            100 * self.splitter.partition.count_rows(0)
            > STUMP_MAX_CHANGED_ROWS_PERCENT * self.splitter.problem.n_rows
        ):
            self.splitter.partition.sample_rows(1, 0, NULL)  # a fraction of 1: all rows
            self.splitter.pack_rows(total_weight, False)
            self.splitter.add_job(root, make_empty_node_task())
            self.splitter.run_jobs()
        else:
            # The splitter treats `root` as the sibling of `differences`, and subtracts them.
            memset(
                self.splitter.get_splittable_mask(self.histogram), True,
                self.splitter.column_sampler.n_features,
            )
            self.splitter.add_job(differences, root)
            self.splitter.run_jobs()
            self.splitter.pack_rows(total_weight, False)  # the baseline for the next call
        self.splitter.n_jobs = 0
        if split.feature < 0:
            return False
        tree.reset()
        tree.split_leaf(0, &split, self.splitter.problem.columns)
        self.write_leaves(&split, tree)
        return True

    cdef int write_leaves(self, const SplitInfo* split, TreeBuffer tree) except -1 nogil:
        """Set the class probabilities and covers of nodes 1 and 2 from the root's histogram."""
        cdef const BlockFeature* feature = self.splitter.row_major_bins.block_features
        cdef const ChannelLayout* layout = &self.splitter.channel_layout
        cdef int side, class_index, n_classes = layout.n_channels
        cdef const uint64_t* prefix_sums
        cdef double* probabilities
        cdef double leaf_weight
        cdef uint64_t packed_sum
        while feature.feature != split.feature:
            feature += 1
        for side in range(2):
            probabilities, leaf_weight = tree.allocate_leaf_values(1 + side, 0, n_classes), 0
            prefix_sums = <uint64_t*>self.splitter.get_feature_histogram(self.histogram, feature)
            for class_index in range(n_classes):
                packed_sum = sum_left_child(prefix_sums, split)
                if side:
                    packed_sum = prefix_sums[feature.n_padded_bins - 1] - packed_sum
                prefix_sums += feature.n_padded_bins
                probabilities[class_index] = packed_sum >> layout.low_bits
                leaf_weight += probabilities[class_index]
            for class_index in range(n_classes):
                probabilities[class_index] /= leaf_weight
            tree.stats[1 + side].cover = (
                leaf_weight / layout.weight_scale * self.splitter.problem.weight_unit
            )
        return 0
