"""Predict a batch of rows on a thread pool.

The rows are divided into blocks whose bins and scores fit in cache. One task bins a block and
routes it through every tree in order, so the result does not depend on the number of threads.
Compiled trees run in `TreeInterpreter`; the others use `boostcore._kernels.traversal`.
"""

from libc.string cimport memset

from boostcore._kernels.linear_terms cimport add_linear_terms
from boostcore._kernels.traversal cimport TRAVERSAL_MARGIN, add_leaf_values, find_leaves
from boostcore._kernels.types cimport TreeView
from boostcore._model.kernels.ensemble_view cimport get_node_groups, get_tree
from boostcore._model.kernels.tree_compiler cimport MAX_COMPILED_LEAVES
from boostcore._model.kernels.weighted_median cimport MEDIAN_ROW_MULTIPLE, compute_medians
from boostcore._runtime.thread_pool cimport ThreadPool, count_blocks

cdef enum:
    DEFAULT_BLOCK_ROWS = 4096
    # Enough tiles of `TreeInterpreter` for the branch predictor to learn a tree's opcodes.
    COMPILED_BLOCK_ROWS = 2048
    BLOCK_ROW_MULTIPLE = 256
    MAX_BLOCK_BYTES = 4_000_000  # bins and scores of a block
    MAX_RAW_VALUE_BYTES = 250_000  # of a block; every linear tree reads them from the L2 cache
    # A median holds one value per tree and row; this many (500 kB) fit in the L2 cache.
    MEDIAN_BLOCK_VALUES = 62_500
    MEDIAN_BLOCK_ROW_MULTIPLE = 128
    MIN_INTERPRETER_ROWS = 4
    DOUBLES_PER_CACHE_LINE = 8


cdef struct PredictionContext:
    void** predictors  # one BlockPredictor per thread
    Py_ssize_t first_row  # in the source
    Py_ssize_t n_rows, block_rows
    Py_ssize_t n_columns  # of the output
    double* scores  # the output is one of these two, and the other is NULL
    int32_t* leaf_indices


def predict_rows(
    CompiledTrees compiled_trees, source, Py_ssize_t first_row, tree_range, out,
    ThreadPool thread_pool, median_tables=None,
):
    """Route `len(out)` rows of a `ColumnReader` or `BinnedColumns` through a range of trees.

    Leaf values are added to a float64 `out` of shape (n_rows, n_outputs). An int32 `out` of shape
    (n_rows, n_trees) receives the leaves' node indices instead. With `median_tables` (see
    `MedianTables` in predictor.py), `out` receives the weighted median of the leaf values.
    """
    cdef Arena arena = Arena()
    cdef list predictors = []  # owns the objects that context.predictors points to
    cdef Py_ssize_t thread_index, median_rows
    cdef Py_ssize_t first_tree = tree_range.start, stop_tree = tree_range.stop
    cdef Py_ssize_t max_block_rows = choose_block_rows(compiled_trees, first_tree, stop_tree)
    cdef PredictionContext context = PredictionContext(
        NULL, first_row, len(out), 0, out.shape[1], NULL, NULL
    )
    if median_tables is not None:
        median_rows = MEDIAN_BLOCK_VALUES // max(len(tree_range), 1) + 1
        max_block_rows = min(
            max_block_rows,
            count_blocks(median_rows, MEDIAN_BLOCK_ROW_MULTIPLE) * MEDIAN_BLOCK_ROW_MULTIPLE,
        )
    context.block_rows = min(max_block_rows, count_blocks(context.n_rows, thread_pool.n_threads))
    if out.dtype == "f8":
        context.scores = <double*>arena.pin_array(out, "f8")
    else:
        context.leaf_indices = <int32_t*>arena.pin_array(out, "i4")
    context.predictors = <void**>arena.allocate_zeros(thread_pool.n_threads * sizeof(void*))
    for thread_index in range(thread_pool.n_threads):
        predictor = BlockPredictor(
            compiled_trees, source, first_tree, stop_tree, context.block_rows, median_tables
        )
        predictors.append(predictor)
        context.predictors[thread_index] = <void*>predictor
    with nogil:
        thread_pool.run_parallel(
            run_prediction_task, &context, count_blocks(context.n_rows, context.block_rows)
        )


cdef int run_prediction_task(
    void* task_context, Py_ssize_t block_index, int thread_index
) except -1 nogil:
    cdef PredictionContext context = (<PredictionContext*>task_context)[0]
    cdef Py_ssize_t start = block_index * context.block_rows
    (<BlockPredictor>context.predictors[thread_index]).predict_block(
        context.first_row + start, min(context.block_rows, context.n_rows - start),
        context.scores + start * context.n_columns if context.scores else NULL,
        context.leaf_indices + start * context.n_columns if context.leaf_indices else NULL,
    )
    return 0


cdef Py_ssize_t choose_block_rows(
    CompiledTrees compiled_trees, Py_ssize_t first_tree, Py_ssize_t stop_tree
) noexcept:
    """Return the maximum number of rows in a block, for this range of trees."""
    cdef EnsembleView ensemble = compiled_trees.ensemble
    cdef Py_ssize_t n_nodes = ensemble.offsets[stop_tree].node - ensemble.offsets[first_tree].node
    # Two bytes per bin and eight per score.
    cdef Py_ssize_t row_bytes = 2 * ensemble.n_used_features + 8 * ensemble.n_outputs + 1
    cdef Py_ssize_t max_rows = (
        MAX_BLOCK_BYTES // row_bytes // BLOCK_ROW_MULTIPLE * BLOCK_ROW_MULTIPLE
    )
    # Large trees are evicted from cache between blocks, so a block must amortize reloading them.
    cdef Py_ssize_t n_rows = max(DEFAULT_BLOCK_ROWS, 2 * n_nodes // max(stop_tree - first_tree, 1))
    # Smaller blocks are faster when the interpreter reads each input register several times.
    if compiled_trees.has_cyclic_outputs and n_nodes >= 4 * compiled_trees.n_registers:
        n_rows = COMPILED_BLOCK_ROWS
    if ensemble.term_table is not None:
        row_bytes = 8 * ensemble.term_table.n_columns
        n_rows = min(
            n_rows, MAX_RAW_VALUE_BYTES // row_bytes // BLOCK_ROW_MULTIPLE * BLOCK_ROW_MULTIPLE
        )
    return max(BLOCK_ROW_MULTIPLE, min(n_rows, max_rows))


cdef class BlockPredictor:
    """One thread's workspace for predicting blocks of up to `max_rows` rows of `source`."""

    def __cinit__(
        self, CompiledTrees compiled_trees, source, Py_ssize_t first_tree, Py_ssize_t stop_tree,
        Py_ssize_t max_rows, median_tables=None,
    ):
        cdef Py_ssize_t stride, n_trees = stop_tree - first_tree
        self.arena, self.ensemble = Arena(), compiled_trees.ensemble
        self.first_tree, self.stop_tree = first_tree, stop_tree
        self.block = BinnedBlock(self.ensemble, source, max_rows)
        self.leaves = <uint32_t*>self.arena.allocate_zeros(
            (3 * max_rows + TRAVERSAL_MARGIN) * sizeof(uint32_t)
        )
        self.traversal_scratch = self.leaves + max_rows
        # The interpreter fills the input registers of the entire model for each block. That is
        # faster only if the selected trees have about one instruction per two registers, or more.
        if (
            max_rows >= MIN_INTERPRETER_ROWS
            and not self.block.has_sparse
            and n_trees * compiled_trees.n_instructions
            >= self.ensemble.n_trees * compiled_trees.n_registers // 2
        ):
            self.interpreter = TreeInterpreter(compiled_trees, self.block, max_rows)
        if median_tables is not None:
            tree_weights, sorted_leaf_values = median_tables
            # With a stride of an odd number of cache lines, trees map to different cache sets.
            stride = count_blocks(max_rows, MEDIAN_ROW_MULTIPLE) * MEDIAN_ROW_MULTIPLE
            stride += DOUBLES_PER_CACHE_LINE
            self.median_input = MedianInput(
                <double*>self.arena.allocate_zeros(n_trees * stride * sizeof(double)),
                n_trees, stride, <const double*>self.arena.pin_array(tree_weights, "f8"),
                <const double*>self.arena.pin_array(sorted_leaf_values, "f8"),
                len(sorted_leaf_values),
            )

    cdef void predict_block(
        self, Py_ssize_t first_row, Py_ssize_t n_rows, double* scores, int32_t* leaf_indices
    ) noexcept nogil:
        """Update the rows' `scores` or, if that is NULL, write their `leaf_indices`."""
        cdef Py_ssize_t i, row, n_trees = self.stop_tree - self.first_tree
        cdef double* tree_values
        cdef const int32_t* node_groups
        cdef TreeView tree
        self.block.load_rows(first_row, n_rows)
        if self.interpreter is not None:
            self.interpreter.fill_registers(n_rows)
            if (
                self.interpreter.compiled_trees.has_cyclic_outputs
                and self.ensemble.term_table is None
                and scores != NULL
                and self.median_input.tree_values == NULL
            ):
                self.interpreter.add_cyclic_trees(self.first_tree, self.stop_tree, scores)
                return
        for i in range(n_trees):
            tree = get_tree(self.ensemble, self.first_tree + i)
            if self.interpreter is None or tree.n_nodes >= 2 * MAX_COMPILED_LEAVES:
                find_leaves(
                    &tree, self.block.columns, self.block.has_mixed_storage, self.block.first_row,
                    n_rows, self.leaves, self.traversal_scratch,
                )
            else:
                self.interpreter.find_leaves(self.first_tree + i, self.leaves)
            if self.median_input.tree_values != NULL:
                tree_values = self.median_input.tree_values + i * self.median_input.stride
                memset(tree_values, 0, n_rows * sizeof(double))
                add_leaf_values(&tree, self.leaves, n_rows, tree_values, 1)
            elif scores != NULL:
                add_leaf_values(&tree, self.leaves, n_rows, scores, self.ensemble.n_outputs)
                node_groups = get_node_groups(self.ensemble, self.first_tree + i)
                if node_groups != NULL:
                    add_linear_terms(
                        self.ensemble.term_table.groups, node_groups, self.leaves, n_rows,
                        self.block.raw_values, self.ensemble.term_table.n_columns, scores,
                        self.ensemble.n_outputs,
                    )
            else:
                for row in range(n_rows):
                    leaf_indices[row * n_trees + i] = self.leaves[row]
        if self.median_input.n_trees:
            compute_medians(self.median_input, n_rows, scores)
