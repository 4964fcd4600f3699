"""Build histograms of gradients and hessians, and find the split with the largest gain.

`Splitter` schedules the work, and calls `build_histogram` and `find_best_splits` for one feature
block of one node at a time. The block's *active* features are those that can still split the node.
The gain of a split into the children L and R is

    G_L**2 / (H_L + lambda) + G_R**2 / (H_R + lambda) - G**2 / (H + lambda).

All sums and parameters are in the integer units that `GradientQuantizer` selected for the tree.
A histogram holds prefix sums over the bins. It is *packed* (one uint64 per bin) if the quantizer
selected its single-word format, and otherwise *unpacked* (float64 arrays of G, H and row counts).
Packed histograms are first filtered by a fast upper bound on each feature's gain.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from boostcore._kernels.types cimport N_STAT_ARRAYS
from boostcore._runtime.random cimport derive_seed
from boostcore._tree.gradient.kernels.gain_bound cimport compute_gain_bound
from boostcore._tree.growth.column_sampler cimport ColumnSampler
from boostcore._tree.growth.splitter cimport SplitterWorkspace
from boostcore._tree.histogram.histogram_builder cimport HistogramInput
from boostcore._tree.histogram.row_major_bins cimport RowMajorBins
from boostcore._tree.kernels.histogram cimport (
    BinAccumulators,
    ColumnSelection,
    FeatureBlock,
    clear_accumulators,
    unpack_sums,
)
from boostcore._tree.kernels.prefix_sums cimport (
    AccumulatorTotals,
    compute_accumulator_totals,
    count_non_default_rows,
    write_packed_prefix_sums,
    write_unpacked_prefix_sums,
)
from boostcore._tree.kernels.split cimport (
    find_categorical_split,
    find_numerical_split,
    set_bounds_penalty,
)

from boostcore._thresholds import speed

cdef Py_ssize_t CACHED_HISTOGRAM_MIN_ROWS_PER_BIN = speed.CACHED_HISTOGRAM_MIN_ROWS_PER_BIN


cdef class GradientSplitter(Splitter):
    """Call `rescale_params` for each tree, after its gradients are quantized."""

    def __cinit__(self, RowMajorBins row_major_bins, GradientQuantizer quantizer, config):
        cdef int thread_index
        cdef SplitParams* params = &self.unscaled_params
        column_sampler = ColumnSampler(
            row_major_bins, config.features_per_tree, config.features_per_node
        )
        self.initialize(
            quantizer.partition, column_sampler, N_STAT_ARRAYS, config, quantizer.context
        )
        self.quantizer = quantizer
        # All workers must build the same histograms, but their row counts and default bins can
        # differ. The two optimizations that depend on those are therefore for a single process.
        if self.context.has_all_rows:
            self.drops_constant_features = True
            # A child inherits sparse gain bounds through the cached histogram, so keep those.
            if not row_major_bins.sparse_index.n_blocks:
                self.min_cached_unpacked_rows = (
                    CACHED_HISTOGRAM_MIN_ROWS_PER_BIN * row_major_bins.total_padded_bins
                    // max(row_major_bins.n_block_features, 1)
                )
        params.l1, params.l2, params.min_gain = config.l1, config.l2, config.min_gain
        params.min_rows, params.min_hessian = config.min_rows, config.min_hessian
        params.min_category_hessian = config.min_category_rows
        params.min_category_set_hessian = config.min_category_set_rows
        params.category_smoothing = config.category_smoothing
        params.n_thresholds = config.n_thresholds
        self.exact_search_period = config.exact_search_period
        self.monotonic_cst = <const int8_t*>self.arena.pin_array(config.monotonic_cst, "i1")
        self.gradient_workspaces = <GradientWorkspace*>self.arena.allocate_zeros(
            self.thread_pool.n_threads * sizeof(GradientWorkspace)
        )
        for thread_index in range(self.thread_pool.n_threads):
            self.gradient_workspaces[thread_index] = GradientWorkspace(
                <double*>self.arena.allocate_zeros(
                    N_STAT_ARRAYS * row_major_bins.max_padded_bins * sizeof(double)
                ),
                <FeatureGainBound*>self.arena.allocate_zeros(
                    row_major_bins.n_block_features * sizeof(FeatureGainBound)
                ),
            )

    cdef void rescale_params(self) noexcept nogil:
        """Convert the parameters to the quantized units of the current tree."""
        cdef const SplitParams* unscaled = &self.unscaled_params
        cdef SplitParams* params = &self.params
        cdef double weight_unit = self.quantizer.weight_unit
        cdef double gradient_scale = self.quantizer.packing.scale.gradient / weight_unit
        cdef double hessian_scale = self.quantizer.packing.scale.hessian / weight_unit
        cdef double row_hessian = self.quantizer.mean_hessian * hessian_scale
        # The real gain that a quantized G**2 / H of 1 represents.
        self.gain_unit = hessian_scale / gradient_scale / gradient_scale
        params.l1 = unscaled.l1 * gradient_scale
        params.l2 = min(unscaled.l2 * hessian_scale, 1e100)  # the kernels square it
        params.min_rows, params.n_thresholds = unscaled.min_rows, unscaled.n_thresholds
        # H + lambda must be at least 1, because it is a denominator.
        params.min_hessian = max(unscaled.min_hessian * hessian_scale, <double>(params.l2 < 1))
        params.min_gain = unscaled.min_gain / self.gain_unit
        # With half a row of tolerance, rounding cannot reject exactly the minimum number of rows.
        params.min_category_hessian = max((unscaled.min_category_hessian - 0.5) * row_hessian, 1.0)
        params.min_category_set_hessian = (unscaled.min_category_set_hessian - 0.5) * row_hessian
        params.category_smoothing = unscaled.category_smoothing * hessian_scale
        self.min_gain, self.min_split_rows = params.min_gain, 2 * params.min_rows
        self.min_split_hessian = 2 * params.min_hessian
        self.is_packed = self.quantizer.fits_packed
        self.n_stat_arrays = 1 if self.is_packed else N_STAT_ARRAYS
        # Unpacked histograms are three times as large, and are evicted from the CPU cache. For a
        # small node, building both children is faster than reloading its histogram to subtract.
        self.min_cached_rows = 0 if self.is_packed else self.min_cached_unpacked_rows

    cdef void build_histogram(
        self, const NodeTask* task, int block_index, Span row_range, double* histogram,
        int thread_index,
    ) noexcept nogil:
        cdef const FeatureBlock* block = &self.row_major_bins.blocks[block_index]
        cdef const ColumnSelection* columns = &self.column_sampler.column_selections[block_index]
        cdef const SplitterWorkspace* workspace = &self.workspaces[thread_index]
        cdef HistogramInput histogram_input = HistogramInput(
            self.quantizer.packed_gradients, &self.quantizer.packing, &self.quantizer.source
        )
        cdef BinAccumulators* accumulators = self.histogram_builder.accumulate_node(
            block, columns, task.node, row_range, histogram_input, thread_index
        )
        cdef AccumulatorTotals totals = compute_accumulator_totals(
            block, workspace.active_features[0].column, accumulators
        )
        cdef const BlockFeature* feature
        cdef double* sums
        cdef Py_ssize_t i
        for i in range(workspace.n_active_features):
            feature = workspace.active_features[i]
            sums = self.get_feature_histogram(histogram, feature)
            if self.is_packed:
                write_packed_prefix_sums(block, feature, accumulators, &totals, <uint64_t*>sums)
            else:
                write_unpacked_prefix_sums(
                    block, feature, accumulators, &totals, histogram_input.packing,
                    <uint64_t*>self.gradient_workspaces[thread_index].unpacked_histogram, sums,
                )
        clear_accumulators(block, columns, accumulators)

    cdef void find_best_splits(self, int job_index, int thread_index) noexcept nogil:
        cdef const NodeTask* tasks = self.jobs[job_index].nodes
        cdef const SplitterWorkspace* workspace = &self.workspaces[thread_index]
        cdef SplitInfo* best_splits = workspace.best_splits + 2 * job_index
        cdef const BlockFeature* feature
        cdef Py_ssize_t i, side
        for i in range(workspace.n_active_features):
            feature = workspace.active_features[i]
            self.subtract_sibling(&self.jobs[job_index], feature)
            if self.is_packed:
                continue
            # Search an unpacked histogram immediately, while it is in cache.
            for side in range(2):
                if tasks[side].best_split != NULL and self.check_splittable(&tasks[side], feature):
                    self.search_feature(&tasks[side], feature, thread_index, &best_splits[side])
        if self.is_packed:
            for side in range(2):
                if tasks[side].best_split != NULL:
                    self.search_with_gain_bounds(&tasks[side], thread_index, &best_splits[side])

    cdef bint check_splittable(
        self, const NodeTask* task, const BlockFeature* feature
    ) noexcept nogil:
        """Return whether to search `feature` in the node of `task`.

        One child of any split contains no row of the default bin. With fewer than min_rows rows
        outside it, the feature cannot split this node or a descendant, and is marked as such.
        """
        cdef double n_rows = count_non_default_rows(
            feature, self.get_feature_histogram(task.histogram, feature), self.is_packed,
            &self.quantizer.packing,
        )
        if n_rows >= self.params.min_rows:
            return task.feature_mask[feature.feature]
        self.get_splittable_mask(task.histogram)[feature.feature] = not self.drops_constant_features
        return False

    cdef SplitParams make_feature_params(
        self, const NodeTask* task, const BlockFeature* feature
    ) noexcept nogil:
        """Call `make_params_from_sums` with the node's sums: the last prefix sums of `feature`."""
        cdef const double* sums = self.get_feature_histogram(task.histogram, feature)
        cdef Py_ssize_t last_bin = feature.n_padded_bins - 1
        cdef double totals[N_STAT_ARRAYS]
        if self.monotonic_cst == NULL:
            return self.make_params_from_sums(task, feature.feature, 0, 0)
        if self.is_packed:
            unpack_sums(<uint64_t*>sums + last_bin, 1, &self.quantizer.packing, totals)
        else:
            totals[0], totals[1] = sums[last_bin], sums[feature.n_padded_bins + last_bin]
        return self.make_params_from_sums(task, feature.feature, totals[0], totals[1])

    cdef SplitParams make_params_from_sums(
        self, const NodeTask* task, int feature_index, double gradient, double hessian
    ) noexcept nogil:
        """Return `params`, completed for one feature in one node.

        The node's sums `gradient` and `hessian` are needed only with monotonic constraints.
        """
        cdef SplitParams params = self.params
        if params.n_thresholds:
            params.threshold_offset = <uint32_t>derive_seed(~task.seed, feature_index)
            # Some nodes still try all thresholds, so that a step in the target is found exactly.
            if task.seed % self.exact_search_period == 0:
                params.n_thresholds = 0
        if self.monotonic_cst == NULL:
            return params
        params.bounds, params.monotonic_direction = task.bounds, self.monotonic_cst[feature_index]
        params.is_bounded = params.monotonic_direction != 0
        if params.bounds.lower > -INFINITY or params.bounds.upper < INFINITY:
            params.is_bounded = True
            set_bounds_penalty(&params, gradient, hessian)
        return params

    cdef void search_with_gain_bounds(
        self, const NodeTask* task, int thread_index, SplitInfo* best_split
    ) noexcept nogil:
        """Search the active features' packed histograms, except those that cannot be the best.

        The numerical feature with the largest bound is searched first. Its bound is tight, so its
        gain usually excludes all other numerical features.
        """
        cdef const SplitterWorkspace* workspace = &self.workspaces[thread_index]
        cdef FeatureGainBound* bounds = self.gradient_workspaces[thread_index].gain_bounds
        cdef const BlockFeature* feature
        cdef Py_ssize_t i, n_bounds = 0
        cdef double max_gain, largest_bound = best_split.gain
        cdef bint is_categorical
        cdef double bounds_penalty = 0
        if self.monotonic_cst != NULL and workspace.n_active_features:
            # Leaf value bounds reduce the parent's score by this much, which increases every gain.
            # The factor is a margin for rounding error, as in `compute_gain_bound`.
            bounds_penalty = (
                self.make_feature_params(task, workspace.active_features[0]).bounds_penalty
                * 1.00001
            )
        for i in range(workspace.n_active_features):
            feature = workspace.active_features[i]
            if self.check_splittable(task, feature):
                is_categorical = self.row_major_bins.columns.items[feature.feature].is_categorical
                max_gain = bounds_penalty + compute_gain_bound(
                    <uint64_t*>self.get_feature_histogram(task.histogram, feature),
                    feature.n_padded_bins, is_categorical, &self.quantizer.packing, &self.params,
                )
                bounds[n_bounds].feature, bounds[n_bounds].max_gain = feature, max_gain
                if max_gain > largest_bound and not is_categorical:
                    bounds[0], bounds[n_bounds] = bounds[n_bounds], bounds[0]
                    largest_bound = max_gain
                n_bounds += 1
        for i in range(n_bounds):
            if bounds[i].max_gain >= best_split.gain:
                self.search_feature(task, bounds[i].feature, thread_index, best_split)

    cdef void search_feature(
        self, const NodeTask* task, const BlockFeature* feature, int thread_index,
        SplitInfo* best_split,
    ) noexcept nogil:
        """Run the exact search on one feature, and replace `best_split` by a better result."""
        cdef double* sums = self.get_feature_histogram(task.histogram, feature)
        cdef SplitParams params = self.make_feature_params(task, feature)
        cdef double* unpacked = self.gradient_workspaces[thread_index].unpacked_histogram
        cdef Py_ssize_t n_bins = feature.n_padded_bins
        if self.is_packed:
            unpack_sums(<uint64_t*>sums, n_bins, &self.quantizer.packing, unpacked)
            sums = unpacked
        if self.row_major_bins.columns.items[feature.feature].is_categorical:
            find_categorical_split(sums, n_bins, feature.feature, &params, best_split)
        else:
            find_numerical_split(sums, n_bins, feature.feature, &params, best_split)
