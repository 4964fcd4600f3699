"""Fit linear terms to the leaves of a tree that is already grown and added to the raw scores.

A leaf's candidate features are the last four distinct ones on its path. Each is clipped to its
range among the leaf's rows, and centered at its hessian-weighted mean, which also replaces a
missing value. The deviations d are then orthogonal to the constant, so the leaf's value stays
optimal, and the slopes are the separate Newton step

    -learning_rate * (A + (lambda / H + RELATIVE_RIDGE) * diag(A))**-1 b,

with A = sum(h d d') and b = sum(g d). The penalty is relative to diag(A), so it does not depend on
the features' units, and lambda shrinks a slope by the same factor as the leaf's value. The slopes
are scaled down if the sum of the terms could exceed `max_leaf_value`.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from boostcore._data.binning.kernels.bin_mapper cimport BinnedColumns
from boostcore._kernels.linear_terms cimport GROUP_TERMS, LinearTerm, TermGroup, add_linear_terms
from boostcore._kernels.traversal cimport TRAVERSAL_MARGIN, find_leaves
from boostcore._kernels.types cimport OutputView, TreeView
from boostcore._loss.score_updater cimport ScoreUpdater
from boostcore._runtime.memory cimport Arena, GrowableBuffer, reserve_bytes
from boostcore._runtime.thread_pool cimport ThreadPool, count_blocks
from boostcore._tree.gradient.kernels.leaf_moments cimport (
    LeafMoments,
    RowBlock,
    add_fitted_terms,
    measure_ranges,
    sum_products,
)
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer
from boostcore._tree.kernels.fixed_point cimport GradientView, QuantizationScale, find_max_abs

from boostcore._thresholds import linear_leaves as thresholds

cdef enum:
    BLOCK_ROWS = 2048  # rows per task; it sizes arrays on the stack
    # The values of `feature_columns` for a feature without raw values.
    NO_COLUMN = -1
    MONOTONIC_FEATURE = -2

cdef double MAX_QUANTIZED_SUM = 2.0 ** 50
cdef double MIN_DERIVATIVE_BOUND = 1e-38  # keeps the scales finite if all derivatives are 0
# A feature is constant in a leaf if its range there is below this fraction of its entire range.
cdef double MIN_RANGE_FRACTION = 1e-9
cdef double MIN_PIVOT = 1000  # in units of the rounding of one addend


cdef struct ValidationContext:
    void* fitter  # LinearLeafFitter
    void* columns  # BinnedColumns
    const double* raw_values
    double* scores


cdef class LinearLeafFitter:
    """Fit the linear terms of one tree at a time, on all threads of the score updater's pool.

    Parameters
    ----------
    train_scores : ScoreUpdater
        Its gradients must be those on which the tree was grown.
    columns : BinnedColumns
        The bins of the training rows.
    raw_values : RawValues
        Their raw values. Only its features get terms.
    weights : SampleWeights
    config : GradientTreeConfig
    """

    cdef ScoreUpdater train_scores
    cdef BinnedColumns columns
    cdef ThreadPool thread_pool
    cdef double learning_rate, max_leaf_value, relative_ridge, total_weight
    cdef double l2  # in the unit of `SampleWeights.values`

    cdef const double* raw_values  # column-major
    cdef const uint32_t* raw_rows  # by training row: its row in raw_values
    cdef Py_ssize_t n_raw_columns, n_raw_rows
    cdef int32_t* feature_columns  # by feature: its column in raw_values, or a negative constant
    cdef const int32_t* column_features
    cdef const double* column_bounds  # shape (n_raw_columns, 2)

    # The current tree. It has one group per leaf, in node order.
    cdef TreeView tree
    cdef Py_ssize_t n_leaves
    cdef TermGroup* groups
    cdef RowBlock block  # of all rows; `moments` has the shape (n_threads, n_leaves)
    cdef double* scores
    cdef GrowableBuffer group_memory, moment_memory, node_memory, term_memory
    cdef Arena arena

    def __cinit__(
        self, ScoreUpdater train_scores, BinnedColumns columns, raw_values, weights, config
    ):
        cdef Py_ssize_t feature, column, n_rows = train_scores.n_rows
        self.arena, self.train_scores, self.columns = Arena(), train_scores, columns
        self.thread_pool = train_scores.thread_pool
        self.max_leaf_value = config.max_leaf_value
        self.total_weight, self.l2 = weights.total, config.l2 / weights.unit
        self.relative_ridge = thresholds.RELATIVE_RIDGE
        self.raw_values = <const double*>self.arena.pin_array(raw_values.values, "f8")
        self.raw_rows = <const uint32_t*>self.arena.pin_array(raw_values.rows, "i4")
        self.n_raw_columns, self.n_raw_rows = raw_values.values.shape
        self.column_features = <const int32_t*>self.arena.pin_array(raw_values.features, "i4")
        self.column_bounds = <const double*>self.arena.pin_array(raw_values.bounds, "f8")
        self.feature_columns = <int32_t*>self.arena.allocate_zeros(4 * columns.n_columns)
        for feature in range(columns.n_columns):
            self.feature_columns[feature] = NO_COLUMN
        for column in range(self.n_raw_columns):
            self.feature_columns[self.column_features[column]] = <int32_t>column
        if config.monotonic_cst is not None:
            for feature in config.monotonic_cst.nonzero()[0]:
                self.feature_columns[feature] = MONOTONIC_FEATURE
        self.block.leaves = <uint32_t*>self.arena.allocate_zeros(4 * n_rows)
        self.block.term_values = <double*>self.arena.allocate_zeros(8 * GROUP_TERMS * n_rows)

    def __dealloc__(self):
        free(self.group_memory.data)
        free(self.moment_memory.data)
        free(self.node_memory.data)
        free(self.term_memory.data)

    def fit_tree(self, TreeBuffer tree, Py_ssize_t output, double learning_rate):
        """Fit the terms of the tree of `output`, and add them to the training scores.

        Returns
        -------
        term_counts : bytes
            The number of terms of each of the tree's values, as uint8.
        terms : bytes
            The terms, as TERM_DTYPE.
        """
        cdef Py_ssize_t leaf, n_blocks = count_blocks(self.train_scores.n_rows, BLOCK_ROWS)
        self.learning_rate = learning_rate
        with nogil:
            self.tree = tree.get_view()
            self.set_output(self.train_scores.get_output(output))
            self.select_candidates()
            self.thread_pool.run_parallel(run_range_task, <void*>self, n_blocks)
            for leaf in range(self.n_leaves):
                self.set_ranges(leaf)
            self.thread_pool.run_parallel(run_product_task, <void*>self, n_blocks)
            for leaf in range(self.n_leaves):
                self.set_slopes(leaf)
            self.thread_pool.run_parallel(run_update_task, <void*>self, n_blocks)
        return self.export_terms()

    def add_last_tree(self, scores, BinnedColumns columns, raw_values):
        """Add the terms of the last `fit_tree` to one output's `scores` of a validation set.

        `raw_values` is a row-major array with the columns of the training set's.
        """
        cdef Arena arena = Arena()
        cdef ValidationContext context = ValidationContext(
            <void*>self, <void*>columns, <const double*>arena.pin_array(raw_values, "f8"),
            <double*>arena.pin_array(scores, "f8"),
        )
        with nogil:
            self.thread_pool.run_parallel(
                run_validation_task, &context, count_blocks(columns.n_rows, BLOCK_ROWS)
            )

    cdef void set_output(self, OutputView output) noexcept nogil:
        """Select the derivatives, and the scales at which no sum can exceed MAX_QUANTIZED_SUM."""
        cdef Py_ssize_t n_rows = self.train_scores.n_rows
        cdef double hessian_factor = self.train_scores.kernel.hessian_factor
        cdef double max_gradient = max(find_max_abs(output.gradients, n_rows), MIN_DERIVATIVE_BOUND)
        cdef double max_hessian = 1
        cdef double max_row_value = MAX_QUANTIZED_SUM / max(self.total_weight, 1.0)
        if output.hessians != NULL:
            max_hessian = max(find_max_abs(output.hessians, n_rows), MIN_DERIVATIVE_BOUND)
        self.scores = output.scores
        self.block.source = GradientView(
            output.gradients, output.hessians, self.train_scores.weights, hessian_factor, 0, 0
        )
        self.block.scale = QuantizationScale(
            max_row_value / max_gradient, max_row_value / max_hessian
        )

    cdef int select_candidates(self) except -1 nogil:
        """Create each leaf's group, with its features and their bounds, and zero the moments."""
        cdef Py_ssize_t node, leaf = 0, n_nodes = self.tree.n_nodes
        self.n_leaves = (n_nodes + 1) // 2
        cdef size_t group_bytes = self.n_leaves * sizeof(TermGroup)
        cdef size_t moment_bytes = self.thread_pool.n_threads * self.n_leaves * sizeof(LeafMoments)
        cdef int32_t* node_groups = <int32_t*>reserve_bytes(&self.node_memory, 8 * n_nodes)
        cdef int32_t* parents = node_groups + n_nodes
        self.groups = <TermGroup*>reserve_bytes(&self.group_memory, group_bytes)
        self.block.moments = <LeafMoments*>reserve_bytes(&self.moment_memory, moment_bytes)
        self.block.groups, self.block.node_groups = self.groups, node_groups
        memset(self.groups, 0, group_bytes)
        memset(self.block.moments, 0, moment_bytes)
        for node in range(n_nodes):
            if self.tree.nodes[node].feature >= 0:
                parents[self.tree.nodes[node].left] = parents[self.tree.nodes[node].left + 1] = node
                continue
            node_groups[node] = <int32_t>leaf
            self.add_path_features(node, parents, &self.groups[leaf])
            leaf += 1
        return 0

    cdef void add_path_features(
        self, Py_ssize_t node, const int32_t* parents, TermGroup* group
    ) noexcept nogil:
        """Add the candidate features of the leaf `node` to its empty `group`.

        A leaf below a split on a monotonic feature gets none: any slope could make it cross a leaf
        on the other side of that split. The other leaves do not depend on monotonic features.
        """
        cdef int32_t lane, column
        while node > 0:
            node = parents[node]
            column = self.feature_columns[self.tree.nodes[node].feature]
            if column == MONOTONIC_FEATURE:
                memset(group, 0, sizeof(TermGroup))
                return
            lane = 0
            while lane < group.n_terms and group.columns[lane] != column:
                lane += 1
            if column != NO_COLUMN and lane == group.n_terms < GROUP_TERMS:
                group.columns[lane] = column
                group.lows[lane] = self.column_bounds[2 * column]
                group.highs[lane] = self.column_bounds[2 * column + 1]
                group.slopes[lane] = 1 / (group.highs[lane] - group.lows[lane])
                group.n_terms += 1

    cdef void set_ranges(self, Py_ssize_t leaf) noexcept nogil:
        """Narrow the bounds of a leaf's terms to the range of its rows, and set their centers."""
        cdef TermGroup* group = &self.groups[leaf]
        cdef const LeafMoments* moments
        cdef double above_low, below_high, hessian, position_sum, low, high, width, center
        cdef Py_ssize_t lane, thread_index
        for lane in range(group.n_terms):
            above_low = below_high = hessian = position_sum = 0
            for thread_index in range(self.thread_pool.n_threads):
                moments = &self.block.moments[thread_index * self.n_leaves + leaf]
                above_low = max(above_low, moments.max_above_low[lane])
                below_high = max(below_high, moments.max_below_high[lane])
                hessian += moments.present_hessian[lane]
                position_sum += moments.position_sum[lane]
            width = group.highs[lane] - group.lows[lane]
            low, high = group.highs[lane] - below_high, group.lows[lane] + above_low
            if hessian <= 0 or high - low <= MIN_RANGE_FRACTION * width:
                clear_lane(group, lane)
                continue
            center = group.lows[lane] + position_sum / hessian * width
            group.centers[lane] = min(max(center, low), high)
            group.lows[lane], group.highs[lane] = low, high
            group.slopes[lane] = 1 / (high - low)

    cdef void set_slopes(self, Py_ssize_t leaf) noexcept nogil:
        """Solve a leaf's normal equations, and replace the inverse ranges in `slopes`."""
        cdef TermGroup* group = &self.groups[leaf]
        cdef const LeafMoments* moments
        cdef double matrix[GROUP_TERMS][GROUP_TERMS]
        cdef double steps[GROUP_TERMS]
        cdef double hessian, factor, max_change = 0
        cdef double scaled_l2 = self.l2 * self.block.scale.hessian
        cdef Py_ssize_t i, j, thread_index
        memset(matrix, 0, sizeof(matrix))
        for i in range(GROUP_TERMS):
            steps[i] = hessian = 0
            for thread_index in range(self.thread_pool.n_threads):
                moments = &self.block.moments[thread_index * self.n_leaves + leaf]
                hessian += moments.present_hessian[i]
                steps[i] -= moments.gradient_products[i]
                for j in range(GROUP_TERMS):
                    matrix[i][j] += moments.hessian_products[i][j]
            if matrix[i][i] > 0:
                matrix[i][i] *= 1 + self.relative_ridge + scaled_l2 / hessian
        solve_in_place(matrix, steps)
        factor = self.learning_rate * self.block.scale.hessian / self.block.scale.gradient
        for i in range(GROUP_TERMS):
            max_change += fabs(steps[i])  # no |d| exceeds 1
        if factor * max_change > self.max_leaf_value:
            factor = self.max_leaf_value / max_change
        for i in range(GROUP_TERMS):
            group.slopes[i] *= factor * steps[i]
            if group.slopes[i] == 0:
                clear_lane(group, i)

    cdef tuple export_terms(self):
        """Return the result of `fit_tree`. The tree's values are in the order of its leaves."""
        cdef bytes count_bytes = PyBytes_FromStringAndSize(NULL, self.n_leaves)
        cdef char* counts = count_bytes
        cdef LinearTerm* terms = <LinearTerm*>reserve_bytes(
            &self.term_memory, self.n_leaves * GROUP_TERMS * sizeof(LinearTerm)
        )
        cdef Py_ssize_t leaf, lane, n_terms = 0
        cdef const TermGroup* group
        for leaf in range(self.n_leaves):
            group, counts[leaf] = &self.groups[leaf], 0
            for lane in range(group.n_terms):
                if group.slopes[lane] != 0:
                    terms[n_terms] = LinearTerm(
                        self.column_features[group.columns[lane]], False, group.slopes[lane],
                        group.centers[lane], group.lows[lane], group.highs[lane],
                    )
                    counts[leaf] += 1
                    n_terms += 1
        return count_bytes, (<char*>terms)[:n_terms * sizeof(LinearTerm)]


cdef void solve_in_place(double[GROUP_TERMS]* matrix, double* vector) noexcept nogil:
    """Replace `vector` by matrix**-1 * vector, for a positive semidefinite integer-scaled matrix.

    This is Gaussian elimination. An unknown whose pivot is within the rounding errors becomes 0.
    """
    cdef Py_ssize_t i, j, k
    cdef double factor
    for i in range(GROUP_TERMS):
        if matrix[i][i] < MIN_PIVOT:
            continue
        for j in range(i + 1, GROUP_TERMS):
            factor = matrix[j][i] / matrix[i][i]
            vector[j] -= factor * vector[i]
            for k in range(i + 1, GROUP_TERMS):
                matrix[j][k] -= factor * matrix[i][k]
    for i in range(GROUP_TERMS - 1, -1, -1):
        for j in range(i + 1, GROUP_TERMS):
            vector[i] -= matrix[i][j] * vector[j]
        vector[i] = 0 if matrix[i][i] < MIN_PIVOT else vector[i] / matrix[i][i]


cdef inline void clear_lane(TermGroup* group, Py_ssize_t lane) noexcept nogil:
    group.slopes[lane] = group.centers[lane] = group.lows[lane] = group.highs[lane] = 0


cdef inline RowBlock get_block(
    void* fitter, Py_ssize_t block_index, int thread_index
) noexcept nogil:
    """Return the rows of one task, with the moments of the executing thread."""
    cdef RowBlock block = (<LinearLeafFitter>fitter).block
    cdef Py_ssize_t n_rows = (<LinearLeafFitter>fitter).columns.n_rows
    block.first_row = block_index * BLOCK_ROWS
    block.n_rows = min(<Py_ssize_t>BLOCK_ROWS, n_rows - block.first_row)
    block.moments += thread_index * (<LinearLeafFitter>fitter).n_leaves
    return block


cdef int run_range_task(void* fitter, Py_ssize_t block_index, int thread_index) except -1 nogil:
    cdef uint32_t scratch[2 * BLOCK_ROWS + TRAVERSAL_MARGIN]
    cdef RowBlock block = get_block(fitter, block_index, thread_index)
    find_leaves(
        &(<LinearLeafFitter>fitter).tree, (<LinearLeafFitter>fitter).columns.items,
        (<LinearLeafFitter>fitter).columns.has_mixed_storage, block.first_row, block.n_rows,
        <uint32_t*>block.leaves + block.first_row, scratch,
    )
    measure_ranges(
        block, (<LinearLeafFitter>fitter).raw_values, (<LinearLeafFitter>fitter).n_raw_rows,
        (<LinearLeafFitter>fitter).raw_rows,
    )
    return 0


cdef int run_product_task(void* fitter, Py_ssize_t block_index, int thread_index) except -1 nogil:
    sum_products(get_block(fitter, block_index, thread_index))
    return 0


cdef int run_update_task(void* fitter, Py_ssize_t block_index, int thread_index) except -1 nogil:
    add_fitted_terms(
        get_block(fitter, block_index, thread_index), (<LinearLeafFitter>fitter).scores
    )
    return 0


cdef int run_validation_task(
    void* task_context, Py_ssize_t block_index, int thread_index
) except -1 nogil:
    # The leaf of each row, followed by the scratch memory of `find_leaves`.
    cdef uint32_t leaves[3 * BLOCK_ROWS + TRAVERSAL_MARGIN]
    cdef ValidationContext context = (<ValidationContext*>task_context)[0]
    cdef Py_ssize_t first_row = block_index * BLOCK_ROWS
    cdef Py_ssize_t n_rows = min(
        <Py_ssize_t>BLOCK_ROWS, (<BinnedColumns>context.columns).n_rows - first_row
    )
    cdef Py_ssize_t n_columns = (<LinearLeafFitter>context.fitter).n_raw_columns
    find_leaves(
        &(<LinearLeafFitter>context.fitter).tree, (<BinnedColumns>context.columns).items,
        (<BinnedColumns>context.columns).has_mixed_storage, first_row, n_rows, leaves,
        leaves + BLOCK_ROWS,
    )
    add_linear_terms(
        (<LinearLeafFitter>context.fitter).groups,
        (<LinearLeafFitter>context.fitter).block.node_groups, leaves, n_rows,
        context.raw_values + first_row * n_columns, n_columns, context.scores + first_row, 1,
    )
    return 0
