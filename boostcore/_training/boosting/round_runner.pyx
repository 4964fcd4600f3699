"""The compiled part of a gradient boosting round: grow its trees, without the GIL.

`BoostingLearner` calls `RoundRunner`, which calls `GradientTreeLearner.grow_tree`. Python objects
are passed to the tasks as `void*` and cast at each use, because a typed local variable would need
the GIL for its reference count. The `RoundRunner` or its caller keeps them alive.
"""

from libc.stdint cimport uint32_t, uint64_t

from boostcore._data.binning.kernels.bin_mapper cimport BinnedColumns
from boostcore._kernels.traversal cimport TRAVERSAL_MARGIN, find_leaves
from boostcore._kernels.types cimport TreeView
from boostcore._loss.score_updater cimport ScoreUpdater
from boostcore._runtime.memory cimport Arena
from boostcore._runtime.random cimport derive_seed
from boostcore._runtime.thread_pool cimport ThreadPool, count_blocks
from boostcore._tree.gradient.leaf_values cimport add_leaf_values_by_output
from boostcore._tree.gradient.learner cimport GradientTreeLearner
from boostcore._tree.histogram.tree_buffer cimport TreeBuffer

cdef enum:
    BLOCK_ROWS = 2048  # validation rows per task; it sizes an array on the stack


cdef struct ScoreUpdateContext:
    void** trees  # TreeBuffer
    Py_ssize_t n_trees
    void* columns  # BinnedColumns of the rows
    void* score_updater  # ScoreUpdater of the same rows


cdef class RoundRunner:
    """Grows the trees of each round, and adds them to the raw scores.

    `n_trees` is 1 with vector leaves, and otherwise the number of outputs. With one tree learner,
    the trees of a round grow sequentially, each on all threads. With one learner per thread of the
    pool, they grow in parallel.
    """

    cdef ScoreUpdater train_scores
    cdef ThreadPool thread_pool
    cdef list tree_learners  # GradientTreeLearner, by thread index
    cdef list trees  # TreeBuffer
    # The elements of those two lists, for use without the GIL.
    cdef void** learner_pointers
    cdef void** tree_pointers
    cdef uint64_t seed, round_index, round_seed
    cdef Arena arena

    def __cinit__(
        self, ScoreUpdater train_scores, list tree_learners, Py_ssize_t n_trees, uint64_t seed
    ):
        cdef Py_ssize_t i, n_learners = len(tree_learners)
        self.train_scores, self.thread_pool = train_scores, train_scores.thread_pool
        self.arena, self.seed = Arena(), seed
        self.tree_learners = list(tree_learners)
        self.learner_pointers = <void**>self.arena.allocate_zeros(n_learners * sizeof(void*))
        for i in range(n_learners):
            self.learner_pointers[i] = <void*><GradientTreeLearner?>tree_learners[i]
        self.trees = [TreeBuffer() for _ in range(n_trees)]
        self.tree_pointers = <void**>self.arena.allocate_zeros(n_trees * sizeof(void*))
        for i in range(n_trees):
            self.tree_pointers[i] = <void*>self.trees[i]

    def grow_trees(self, uint64_t round_index, double learning_rate):
        """Grow the trees on the current gradients, and update the training scores.

        Return the tree buffers, which the next round overwrites.
        """
        cdef Py_ssize_t n_trees = len(self.trees)
        cdef bint has_single_learner = len(self.tree_learners) == 1
        for learner in self.tree_learners:
            (<GradientTreeLearner>learner).set_learning_rate(learning_rate)
        self.round_index = round_index
        self.round_seed = derive_seed(derive_seed(0, self.seed), round_index)
        with nogil:
            if has_single_learner:
                self.thread_pool.run_serial(grow_output_tree, <void*>self, n_trees)
            else:
                self.thread_pool.run_parallel(grow_output_tree, <void*>self, n_trees)
        return self.trees

    def add_last_round(self, ScoreUpdater score_updater, BinnedColumns columns):
        """Add the trees of the last round to the raw scores of a validation set."""
        cdef ScoreUpdateContext context = ScoreUpdateContext(
            self.tree_pointers, len(self.trees), <void*>columns, <void*>score_updater
        )
        cdef Py_ssize_t n_blocks = count_blocks(score_updater.n_rows, BLOCK_ROWS)
        with nogil:
            self.thread_pool.run_parallel(add_tree_to_block, &context, n_blocks * context.n_trees)


cdef int grow_output_tree(void* runner, Py_ssize_t output, int thread_index) except -1 nogil:
    """Task: grow the tree of one output, with the tree learner of the executing thread."""
    return (<GradientTreeLearner>(<RoundRunner>runner).learner_pointers[thread_index]).grow_tree(
        (<RoundRunner>runner).train_scores.get_output(output),
        (<RoundRunner>runner).round_index,
        derive_seed((<RoundRunner>runner).round_seed, output),
        <TreeBuffer>(<RoundRunner>runner).tree_pointers[output],
    )


cdef int add_tree_to_block(
    void* task_context, Py_ssize_t task_index, int thread_index
) except -1 nogil:
    """Task `block_index * n_trees + tree_index`: add one tree's values to one block of rows."""
    # The leaf of each row, followed by the scratch memory of `find_leaves`.
    cdef uint32_t leaves[3 * BLOCK_ROWS + TRAVERSAL_MARGIN]
    cdef ScoreUpdateContext context = (<ScoreUpdateContext*>task_context)[0]
    cdef Py_ssize_t n_rows = (<ScoreUpdater>context.score_updater).n_rows
    cdef Py_ssize_t n_outputs = (<ScoreUpdater>context.score_updater).n_outputs
    cdef Py_ssize_t output = task_index % context.n_trees  # the tree's first output
    cdef Py_ssize_t first_row = task_index // context.n_trees * BLOCK_ROWS
    cdef Py_ssize_t n_block_rows = min(<Py_ssize_t>BLOCK_ROWS, n_rows - first_row)
    cdef double* scores = (<ScoreUpdater>context.score_updater).scores + output * n_rows
    cdef TreeView tree = (<TreeBuffer>context.trees[output]).get_view()
    find_leaves(
        &tree,
        (<BinnedColumns>context.columns).items,
        (<BinnedColumns>context.columns).has_mixed_storage,
        first_row,
        n_block_rows,
        leaves,
        leaves + BLOCK_ROWS,
    )
    add_leaf_values_by_output(
        tree, leaves, n_block_rows, scores + first_row, n_outputs // context.n_trees, n_rows
    )
    return 0
