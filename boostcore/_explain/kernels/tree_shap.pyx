"""Exact path-dependent TreeSHAP for blocks of rows, in one traversal per tree and output.

For a path from the root, and each feature j that it splits on, define as in the TreeSHAP paper:

- z[j], the zero fraction: the product of child cover / parent cover over the splits on j;
- o[j], the one fraction: 1 if the row follows the path at all splits on j, and else 0;
- f[j](t) = z[j] + t (o[j] - z[j]), the feature's factor.

A leaf of value v then contributes to the SHAP value of feature i

    v (o[i] - z[i]) * integral from 0 to 1 of the product of f[j](t) over j != i
    = integral from 0 to 1 of v P(t) g[i](t),

where P is the product of all factors, and g[i] = (o[i] - z[i]) / f[i]. The integrand is a
polynomial, so a Gauss-Legendre rule integrates it from its values at a few points t.

A depth-first traversal passes the products P(t) down the tree, and the sums of v P(t) over the
leaves back up. Each edge changes o and z of one feature. It contributes to that feature its change
of g times the sums below it; along a path, these changes add up to the g of the leaf.

Only o depends on the row, and it is 0 or 1. Coefficients are therefore computed once per edge and
point, and the SIMD loops over the rows only multiply and add.

The terms of a linear leaf are centered, so they do not change the expected value. Each term of the
leaf that a row reaches is added to the SHAP value of its own feature.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from boostcore._kernels.linear_terms cimport add_terms_by_feature
from boostcore._kernels.row_bitsets cimport flag_left_rows
from boostcore._kernels.traversal cimport TRAVERSAL_MARGIN, find_leaves
from boostcore._kernels.types cimport Leaf, Node, TreeView, decode_leaf
from boostcore._model.kernels.ensemble_view cimport (
    BinnedBlock,
    EnsembleView,
    get_node_groups,
    get_tree,
)
from boostcore._runtime.memory cimport Arena
from boostcore._runtime.simd.simd cimport LANES, Float64Vector, add, load, mul, splat, store
from boostcore._runtime.thread_pool cimport ThreadPool, count_blocks

cdef enum:
    MAX_BLOCK_ROWS = 128
    MAX_WORKSPACE_BYTES = 16_000_000  # per thread; very deep trees get smaller blocks


cdef struct StackFrame:
    # A split on the current path.
    int32_t node, n_visited_children
    # 1 + the depth of the nearest ancestor that splits on the same feature, or 0 if none does.
    # The feature's o and z before this split are stored at that depth.
    int32_t feature_state_depth
    double zero_fraction  # z of the parent's feature, at this node; 1 at the root


cdef struct QuadratureRule:
    Py_ssize_t n_points
    const double* points  # in (0, 1)
    const double* weights


cdef struct PathEdge:
    # The change of one feature's o and z, from a split to one of its children.
    const double* old_one_fractions  # by row
    const double* new_one_fractions
    double old_zero_fraction
    double cover_fraction  # the new z is old_zero_fraction * cover_fraction
    Py_ssize_t n_padded_rows  # a multiple of LANES


cdef struct ShapContext:
    void** workspaces  # one ShapWorkspace per thread
    Py_ssize_t first_row  # in the source
    Py_ssize_t n_rows, block_rows, first_tree, stop_tree
    Py_ssize_t out_row_stride  # n_features * n_outputs
    double* out


cdef inline Float64Vector combine_one_fractions(
    PathEdge edge, Py_ssize_t row, Float64Vector old_coefficient, Float64Vector new_coefficient
) noexcept nogil:
    """Return old o * old_coefficient + new o * new_coefficient, for a vector of rows.

    (old o, new o) is (0, 0), (1, 0) or (1, 1), so a constant plus this sum can express any function
    of the two without a branch.
    """
    return add(
        mul(load(edge.old_one_fractions + row), old_coefficient),
        mul(load(edge.new_one_fractions + row), new_coefficient),
    )


cdef inline void propagate_products(
    const double* parent_products, PathEdge edge, QuadratureRule rule, double* child_products
) noexcept nogil:
    """Compute a child's P(t): its parent's, times the feature's new factor over its old one."""
    cdef Py_ssize_t point, i
    cdef double t, inverse_factor, old_z = edge.old_zero_fraction
    cdef Float64Vector old_coefficient, new_coefficient, ratio
    for point in range(rule.n_points):
        t = rule.points[point]
        inverse_factor = 1 / (old_z + t * (1 - old_z))  # of the old factor, if the old o is 1
        old_coefficient = splat(
            old_z * edge.cover_fraction * (1 - t) * inverse_factor - edge.cover_fraction
        )
        new_coefficient = splat(t * inverse_factor)
        for i in range(edge.n_padded_rows // LANES):
            ratio = add(
                splat(edge.cover_fraction),
                combine_one_fractions(edge, i * LANES, old_coefficient, new_coefficient),
            )
            store(child_products + i * LANES, mul(load(parent_products + i * LANES), ratio))
        parent_products += edge.n_padded_rows
        child_products += edge.n_padded_rows


cdef inline void accumulate_child(
    const double* child_sums, PathEdge edge, QuadratureRule rule, double* parent_sums,
    double* contributions,
) noexcept nogil:
    """Add a finished child's sums to its parent's, and the edge's term to `contributions`."""
    cdef Py_ssize_t point, i
    cdef double old_z = edge.old_zero_fraction, new_z = edge.old_zero_fraction * edge.cover_fraction
    cdef double t, off_path_g
    cdef Float64Vector old_coefficient, new_coefficient, sums, term
    for point in range(rule.n_points):
        t = rule.points[point]
        off_path_g = -1 / (1 - t)  # g if o is 0, for any z
        old_coefficient = splat(
            rule.weights[point] * (off_path_g - (1 - old_z) / (old_z + t * (1 - old_z)))
        )
        new_coefficient = splat(
            rule.weights[point] * ((1 - new_z) / (new_z + t * (1 - new_z)) - off_path_g)
        )
        for i in range(edge.n_padded_rows // LANES):
            sums = load(child_sums + i * LANES)
            store(parent_sums + i * LANES, add(load(parent_sums + i * LANES), sums))
            term = mul(
                sums, combine_one_fractions(edge, i * LANES, old_coefficient, new_coefficient)
            )
            store(contributions + i * LANES, add(load(contributions + i * LANES), term))
        parent_sums += edge.n_padded_rows
        child_sums += edge.n_padded_rows


cdef inline void accumulate_leaves(
    const double* products, PathEdge left_edge, double left_value, double right_value,
    QuadratureRule rule, double* sums, double* contributions,
) noexcept nogil:
    """Initialize a split's sums, and add to its contributions, from its leaf children.

    This is `propagate_products` and `accumulate_child` for both children, simplified to one loop.
    The value of a child that is not a leaf must be 0.
    """
    cdef double left_fraction = left_edge.cover_fraction, old_z = left_edge.old_zero_fraction
    cdef double mean_value = left_fraction * left_value + (1 - left_fraction) * right_value
    cdef double value_difference = left_value - right_value
    cdef double t, inverse_factor, old_g, right_ratio
    cdef Float64Vector old_sum_coefficient, new_sum_coefficient
    cdef Float64Vector old_coefficient, new_coefficient, product, term
    cdef Py_ssize_t point, i
    for point in range(rule.n_points):
        t = rule.points[point]
        # These three are for a row whose old o is 1. right_ratio is sums / products if the row
        # goes right; that ratio is mean_value for a row whose old o is 0.
        inverse_factor = 1 / (old_z + t * (1 - old_z))
        old_g = (1 - old_z) * inverse_factor
        right_ratio = (old_z * mean_value * (1 - t) + t * right_value) * inverse_factor
        old_sum_coefficient = splat(right_ratio - mean_value)
        new_sum_coefficient = splat(t * inverse_factor * value_difference)
        old_coefficient = splat(
            rule.weights[point]
            * ((right_value - old_z * mean_value) * inverse_factor - old_g * right_ratio)
        )
        new_coefficient = splat(
            rule.weights[point] * inverse_factor * value_difference * (1 - old_g * t)
        )
        for i in range(left_edge.n_padded_rows // LANES):
            product = load(products + i * LANES)
            term = combine_one_fractions(
                left_edge, i * LANES, old_sum_coefficient, new_sum_coefficient
            )
            store(sums + i * LANES, mul(product, add(splat(mean_value), term)))
            term = combine_one_fractions(left_edge, i * LANES, old_coefficient, new_coefficient)
            term = mul(product, term)
            store(contributions + i * LANES, add(load(contributions + i * LANES), term))
        products += left_edge.n_padded_rows
        sums += left_edge.n_padded_rows


cdef class ShapKernel:
    """The read-only data for explaining one ensemble, none of whose trees exceeds `max_depth`.

    The quadrature rule of tree i is the `rule_sizes[i]` entries of `points` and `weights` that
    start at `rule_starts[i]`. A tree without splits must have size 0.
    """

    cdef EnsembleView ensemble
    cdef const int32_t* rule_sizes
    cdef const int32_t* rule_starts
    cdef const double* points
    cdef const double* weights
    # By node: bit (output % 64) is set if a leaf of its subtree has a nonzero value for the output.
    # Other subtrees are skipped.
    cdef uint64_t* output_masks
    cdef Py_ssize_t max_depth, max_rule_size
    cdef Arena arena

    def __cinit__(
        self, EnsembleView ensemble, Py_ssize_t max_depth, rule_sizes, rule_starts, points, weights
    ):
        cdef Py_ssize_t i, tree_index, node, left
        cdef uint64_t* masks
        cdef TreeView tree
        cdef Leaf leaf
        self.arena, self.ensemble = Arena(), ensemble
        self.max_depth, self.max_rule_size = max_depth, rule_sizes.max(initial=1)
        self.rule_sizes = <const int32_t*>self.arena.pin_array(rule_sizes, "i4")
        self.rule_starts = <const int32_t*>self.arena.pin_array(rule_starts, "i4")
        self.points = <const double*>self.arena.pin_array(points, "f8")
        self.weights = <const double*>self.arena.pin_array(weights, "f8")
        self.output_masks = <uint64_t*>self.arena.allocate_zeros(
            ensemble.offsets[ensemble.n_trees].node * sizeof(uint64_t)
        )
        for tree_index in range(ensemble.n_trees):
            tree = get_tree(ensemble, tree_index)
            masks = self.output_masks + ensemble.offsets[tree_index].node
            for node in range(tree.n_nodes - 1, -1, -1):  # children before their parents
                if tree.nodes[node].feature >= 0:
                    left = tree.nodes[node].left
                    masks[node] = masks[left] | masks[left + 1]
                    continue
                leaf = decode_leaf(tree.nodes[node])
                for i in range(leaf.n_values):
                    if tree.values[leaf.value_start + i]:
                        masks[node] |= 1ULL << (leaf.first_output + i) % 64

    def add_shap_values(
        self, source, Py_ssize_t first_row, tree_range, out, ThreadPool thread_pool
    ):
        """Add the trees' SHAP values to `out`, of shape (n_rows, n_features, n_outputs).

        The rows start at `first_row` of `source`, a `ColumnReader` or `BinnedColumns`.
        """
        cdef Arena arena = Arena()
        cdef list workspaces = []  # owns the objects that context.workspaces points to
        cdef Py_ssize_t thread_index, n_threads = thread_pool.n_threads
        # Per depth, a row has a product and a sum for each point, a one fraction and a
        # contribution, of 8 bytes each.
        cdef Py_ssize_t row_bytes = 16 * (self.max_depth + 1) * (self.max_rule_size + 1)
        cdef ShapContext context = ShapContext(
            NULL, first_row, len(out), 0, tree_range.start, tree_range.stop, out[0].size,
            <double*>arena.pin_array(out, "f8"),
        )
        context.block_rows = min(
            MAX_WORKSPACE_BYTES // row_bytes + 1, MAX_BLOCK_ROWS, count_blocks(len(out), n_threads)
        )
        context.workspaces = <void**>arena.allocate_zeros(n_threads * sizeof(void*))
        for thread_index in range(n_threads):
            workspace = ShapWorkspace(self, source, context.block_rows, ThreadPool(1, thread_pool))
            workspaces.append(workspace)
            context.workspaces[thread_index] = <void*>workspace
        with nogil:
            thread_pool.run_parallel(
                run_shap_task, &context, count_blocks(context.n_rows, context.block_rows)
            )


cdef class ShapWorkspace:
    """One thread's traversal state, for blocks of up to `max_rows` rows."""

    cdef ShapKernel kernel
    cdef BinnedBlock block
    cdef ThreadPool nested_pool  # only to check for interrupts

    # The stack, whose first index is the depth.
    cdef StackFrame* frames
    cdef double* products  # P(t), by depth, point and row
    cdef double* sums  # of v P(t) over the leaves visited so far, by depth, point and row
    cdef double* one_fractions  # o of the parent's feature, by depth and row; 1 at the root
    cdef double* contributions  # to the feature of the split, by depth and row

    cdef int32_t* feature_state_depths  # by feature: feature_state_depth of its next split
    cdef uint8_t* left_flags  # by row: the top bit is set if it goes left at the current split

    # The current block, tree and output.
    cdef TreeView tree
    cdef const double* covers
    cdef QuadratureRule rule
    cdef Py_ssize_t output, n_rows, n_padded_rows
    cdef Arena arena

    def __cinit__(self, ShapKernel kernel, source, Py_ssize_t max_rows, ThreadPool nested_pool):
        cdef Py_ssize_t n_frames = kernel.max_depth + 1
        cdef Py_ssize_t max_padded_rows = count_blocks(max_rows, LANES) * LANES
        cdef Py_ssize_t n_bytes = n_frames * max_padded_rows * sizeof(double)
        self.arena, self.kernel, self.nested_pool = Arena(), kernel, nested_pool
        self.block = BinnedBlock(kernel.ensemble, source, max_rows)
        self.frames = <StackFrame*>self.arena.allocate_zeros(n_frames * sizeof(StackFrame))
        self.products = <double*>self.arena.allocate_zeros(n_bytes * kernel.max_rule_size)
        self.sums = <double*>self.arena.allocate_zeros(n_bytes * kernel.max_rule_size)
        self.one_fractions = <double*>self.arena.allocate_zeros(n_bytes)
        self.contributions = <double*>self.arena.allocate_zeros(n_bytes)
        self.feature_state_depths = <int32_t*>self.arena.allocate_zeros(
            kernel.ensemble.n_features * sizeof(int32_t)
        )
        self.left_flags = <uint8_t*>self.arena.allocate_zeros(n_frames * max_padded_rows)

    cdef void explain_tree(
        self, Py_ssize_t tree_index, double* out, Py_ssize_t out_row_stride
    ) noexcept nogil:
        """Add one tree's SHAP values for `self.output` to `out`. The root must be a split."""
        cdef Py_ssize_t first_node = self.kernel.ensemble.offsets[tree_index].node
        cdef Py_ssize_t i, child, rule_start = self.kernel.rule_starts[tree_index], depth = 0
        cdef Py_ssize_t depth_stride = self.kernel.rule_sizes[tree_index] * self.n_padded_rows
        cdef StackFrame* frame
        cdef double* feature_out
        cdef int32_t feature
        self.tree = get_tree(self.kernel.ensemble, tree_index)
        self.covers = self.kernel.ensemble.covers + first_node
        self.rule = QuadratureRule(
            self.kernel.rule_sizes[tree_index], self.kernel.points + rule_start,
            self.kernel.weights + rule_start,
        )
        for i in range(depth_stride):
            self.products[i] = 1
        for i in range(self.n_padded_rows):
            self.one_fractions[i] = 1
        self.push_split(0, 0, 1)
        while depth >= 0:
            frame = &self.frames[depth]
            if frame.n_visited_children < 2:
                child = self.tree.nodes[frame.node].left + frame.n_visited_children
                frame.n_visited_children += 1
                # push_split has already handled the children that are leaves.
                if self.tree.nodes[child].feature >= 0 and (
                    self.kernel.output_masks[first_node + child] >> self.output % 64 & 1
                ):
                    self.descend_to_child(depth, child)
                    depth += 1
                continue
            # Both children are finished: write the split's contributions, and pop it.
            feature = self.tree.nodes[frame.node].feature
            self.feature_state_depths[feature] = frame.feature_state_depth
            feature_out = out + feature * self.kernel.ensemble.n_outputs + self.output
            for i in range(self.n_rows):
                feature_out[i * out_row_stride] += (
                    self.contributions[depth * self.n_padded_rows + i]
                )
            depth -= 1
            if depth >= 0:
                accumulate_child(
                    self.sums + (depth + 1) * depth_stride, self.get_edge(depth), self.rule,
                    self.sums + depth * depth_stride,
                    self.contributions + depth * self.n_padded_rows,
                )

    cdef void explain_terms(
        self, Py_ssize_t tree_index, double* out, Py_ssize_t out_row_stride
    ) noexcept nogil:
        """Add the terms of one tree's linear leaves, if it has any, to `out`."""
        # The leaf of each row, followed by the scratch memory of `find_leaves`.
        cdef uint32_t leaves[3 * MAX_BLOCK_ROWS + TRAVERSAL_MARGIN]
        cdef const int32_t* node_groups = get_node_groups(self.kernel.ensemble, tree_index)
        if node_groups == NULL:
            return
        self.tree = get_tree(self.kernel.ensemble, tree_index)
        find_leaves(
            &self.tree, self.block.columns, self.block.has_mixed_storage, self.block.first_row,
            self.n_rows, leaves, leaves + MAX_BLOCK_ROWS,
        )
        cdef Py_ssize_t row, n_columns = self.kernel.ensemble.term_table.n_columns
        for row in range(self.n_rows):
            add_terms_by_feature(
                self.kernel.ensemble.term_table.groups + node_groups[leaves[row]],
                self.block.raw_values + row * n_columns,
                self.kernel.ensemble.term_table.column_features, out + row * out_row_stride,
                self.kernel.ensemble.n_outputs,
            )

    cdef PathEdge get_edge(self, Py_ssize_t depth) noexcept nogil:
        """Return the edge from the split at `depth` to its current child, initially the left."""
        cdef const StackFrame* frame = &self.frames[depth]
        return PathEdge(
            self.one_fractions + frame.feature_state_depth * self.n_padded_rows,
            self.one_fractions + (depth + 1) * self.n_padded_rows,
            self.frames[frame.feature_state_depth].zero_fraction,
            self.get_cover_fraction(frame.node, frame.n_visited_children == 2),
            self.n_padded_rows,
        )

    cdef double get_cover_fraction(self, Py_ssize_t node, bint is_right_child) noexcept nogil:
        cdef const double* covers = self.covers + self.tree.nodes[node].left
        cdef double total_cover = covers[0] + covers[1]
        return covers[is_right_child] / total_cover if total_cover > 0 else 0.5

    cdef void descend_to_child(self, Py_ssize_t depth, Py_ssize_t child) noexcept nogil:
        """Compute the products of `child`, a split below the one at `depth`, and push it."""
        cdef PathEdge edge = self.get_edge(depth)
        cdef double* new_one_fractions = <double*>edge.new_one_fractions
        cdef Py_ssize_t i, depth_stride = self.rule.n_points * self.n_padded_rows
        if self.frames[depth].n_visited_children == 2:
            # Replace the left child's one fractions with their complement, the right child's.
            for i in range(edge.n_padded_rows):
                new_one_fractions[i] = edge.old_one_fractions[i] - new_one_fractions[i]
        propagate_products(
            self.products + depth * depth_stride, edge, self.rule,
            self.products + (depth + 1) * depth_stride,
        )
        self.push_split(depth + 1, child, edge.old_zero_fraction * edge.cover_fraction)

    cdef void push_split(
        self, Py_ssize_t depth, Py_ssize_t node, double zero_fraction
    ) noexcept nogil:
        """Push a split, compute its left child's one fractions, and initialize its sums."""
        cdef const Node* split = &self.tree.nodes[node]
        cdef const uint8_t* left_flags = self.left_flags
        cdef Py_ssize_t i, depth_stride = self.rule.n_points * self.n_padded_rows
        self.frames[depth] = StackFrame(
            <int32_t>node, 0, self.feature_state_depths[split.feature], zero_fraction
        )
        self.feature_state_depths[split.feature] = <int32_t>depth + 1
        flag_left_rows(
            split, self.tree.category_bitsets, self.block.columns, self.block.first_row,
            self.n_rows, self.left_flags,
        )
        cdef PathEdge edge = self.get_edge(depth)
        cdef double* new_one_fractions = <double*>edge.new_one_fractions
        for i in range(edge.n_padded_rows):
            new_one_fractions[i] = edge.old_one_fractions[i] * <int32_t>(left_flags[i] >> 7)
        memset(
            self.contributions + depth * self.n_padded_rows, 0, self.n_padded_rows * sizeof(double)
        )
        if min(self.tree.nodes[split.left].feature, self.tree.nodes[split.left + 1].feature) >= 0:
            memset(self.sums + depth * depth_stride, 0, depth_stride * sizeof(double))
            return
        accumulate_leaves(
            self.products + depth * depth_stride, edge,
            get_leaf_value(&self.tree, split.left, self.output),
            get_leaf_value(&self.tree, split.left + 1, self.output), self.rule,
            self.sums + depth * depth_stride, self.contributions + depth * self.n_padded_rows,
        )


cdef inline double get_leaf_value(
    const TreeView* tree, Py_ssize_t node, Py_ssize_t output
) noexcept nogil:
    """Return what the node adds to `output`; 0 for a split."""
    cdef Leaf leaf = decode_leaf(tree.nodes[node])
    cdef Py_ssize_t value_index = output - leaf.first_output
    if tree.nodes[node].feature >= 0 or not 0 <= value_index < leaf.n_values:
        return 0
    return tree.values[leaf.value_start + value_index]


cdef int explain_block(
    ShapWorkspace workspace, const ShapContext* context, Py_ssize_t start
) except -1 nogil:
    """Explain the block of rows that begins at row `start` of the output."""
    cdef Py_ssize_t n_rows = min(context.block_rows, context.n_rows - start)
    cdef Py_ssize_t tree_index, output, root
    workspace.block.load_rows(context.first_row + start, n_rows)
    workspace.n_rows, workspace.n_padded_rows = n_rows, count_blocks(n_rows, LANES) * LANES
    for tree_index in range(context.first_tree, context.stop_tree):
        root = workspace.kernel.ensemble.offsets[tree_index].node
        for output in range(workspace.kernel.ensemble.n_outputs):
            if (
                workspace.kernel.output_masks[root] >> output % 64 & 1
                and workspace.kernel.rule_sizes[tree_index]
            ):
                workspace.output = output
                workspace.explain_tree(
                    tree_index, context.out + start * context.out_row_stride, context.out_row_stride
                )
                workspace.nested_pool.check_interrupt()
        workspace.explain_terms(
            tree_index, context.out + start * context.out_row_stride, context.out_row_stride
        )
    return 0


cdef int run_shap_task(
    void* task_context, Py_ssize_t block_index, int thread_index
) except -1 nogil:
    cdef const ShapContext* context = <ShapContext*>task_context
    return explain_block(
        <ShapWorkspace>context.workspaces[thread_index], context, block_index * context.block_rows
    )
