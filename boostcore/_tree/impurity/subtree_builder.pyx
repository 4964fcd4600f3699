"""Complete an impurity tree: replace each leaf of `TreeGrower` by a subtree with leaf values.

Most nodes of a deep tree have very few rows, and histograms, job batches and shards would cost far
more than reading those rows. Here one thread builds a whole subtree, depth first, and searches each
node directly from its rows (`kernels/row_splitter`). A subtree can be a single leaf.

Each thread appends its subtrees to its own `TreeBuffer`. They are attached to the tree in the order
of its leaves, and each node's seed follows from its path, so the tree does not depend on the
number of threads.
"""

cimport cython
from libc.stdint cimport uint16_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from boostcore._kernels.partition cimport extract_right_rows
from boostcore._runtime.memory cimport reserve_bytes
from boostcore._runtime.random cimport derive_seed
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._tree.growth.criterion cimport ERROR, GINI
from boostcore._tree.growth.grower cimport FEATURE_SAMPLING_STREAM
from boostcore._tree.impurity.kernels.impurity_split cimport get_zero_gain_sentinel
from boostcore._tree.impurity.kernels.node_statistics cimport (
    allocate_node_workspace,
    count_leaf_values,
    free_node_workspace,
    get_first_leaf_output,
    load_node,
    write_leaf_values,
)
from boostcore._tree.impurity.kernels.row_splitter cimport find_split_from_rows, reset_feature_order

from boostcore._thresholds import speed

cdef Py_ssize_t SUBTREE_INTERRUPT_CHECK_ROWS = speed.SUBTREE_INTERRUPT_CHECK_ROWS

cdef enum:
    # The smaller child is processed first, so the stack grows by one entry only when the number of
    # rows halves. There are fewer than 2**32 rows.
    MAX_STACK_SIZE = 34


cdef struct PendingNode:
    uint32_t* rows  # ascending
    uint32_t* scratch  # n_rows elements that no other node uses
    Py_ssize_t n_rows
    double weight  # 0 at the root of a subtree, where it is not known yet
    int32_t index  # in the thread's subtree_buffer
    int32_t depth  # in the whole tree
    uint64_t seed


@cython.no_gc_clear  # __dealloc__ reads memory that `arena` owns
cdef class SubtreeBuilder:
    """Call `allocate_workspaces` once, and `reset_feature_orders` before each tree."""

    def __cinit__(self, DataPartition partition, config):
        self.arena, self.partition, self.workspace_objects = Arena(), partition, []
        # In best-first growth, the grower makes all splits, and only leaf values remain.
        self.max_depth = 0 if config.best_first else config.max_depth
        self.n_bitset_words = partition.columns.n_columns // 64 + 1
        self.workspaces = <SubtreeWorkspace*>self.arena.allocate_zeros(
            partition.thread_pool.n_threads * sizeof(SubtreeWorkspace)
        )
        # Set last, as __dealloc__ also runs if the allocation fails.
        self.n_threads = partition.thread_pool.n_threads

    def __dealloc__(self):
        cdef int thread_index
        free(self.subtree_list_buffer.data)
        for thread_index in range(self.n_threads):
            free_node_workspace(&self.workspaces[thread_index].node_workspace)
            free(self.workspaces[thread_index].row_buffer.data)

    cdef int allocate_workspaces(self, const ImpurityProblem* problem) except -1:
        """Complete the construction. `problem` must remain valid for the builder's lifetime."""
        cdef SubtreeWorkspace* workspace
        cdef int thread_index
        self.problem = problem
        thread_pool = self.partition.thread_pool
        for thread_index in range(self.n_threads):
            workspace, subtree_buffer = &self.workspaces[thread_index], TreeBuffer()
            nested_pool = ThreadPool(1, thread_pool) if self.n_threads > 1 else thread_pool
            self.workspace_objects += [subtree_buffer, nested_pool]
            workspace.subtree_buffer = <void*>subtree_buffer
            workspace.nested_pool = <void*>nested_pool
            workspace.constant_features = <uint64_t*>self.arena.allocate_zeros(
                MAX_STACK_SIZE * self.n_bitset_words * sizeof(uint64_t)
            )
            allocate_node_workspace(
                &workspace.node_workspace, problem, self.partition.columns.n_columns, self.arena
            )
        return 0

    cdef void reset_feature_orders(self, uint64_t seed) noexcept nogil:
        cdef int thread_index
        for thread_index in range(self.n_threads):
            reset_feature_order(&self.workspaces[thread_index].node_workspace, seed)

    cdef int complete_leaves(
        self, TreeBuffer tree, const int32_t* partition_nodes, const ExpandEntry* expand_entries
    ) except -1 nogil:
        """Replace each leaf of `tree` by a subtree, in parallel.

        `partition_nodes` maps each node of `tree` to its index in the partition and in the grower's
        `expand_entries`.
        """
        cdef Py_ssize_t i, n_subtrees = 0
        cdef const Subtree* subtree
        self.expand_entries = expand_entries
        self.subtrees = <Subtree*>reserve_bytes(
            &self.subtree_list_buffer, tree.n_nodes * sizeof(Subtree)
        )
        for i in range(tree.n_nodes):
            self.subtrees[n_subtrees].leaf = <int32_t>i
            self.subtrees[n_subtrees].partition_node = partition_nodes[i]
            n_subtrees += tree.nodes[i].feature < 0
        for i in range(self.n_threads):
            (<TreeBuffer>self.workspaces[i].subtree_buffer).reset()
        self.partition.thread_pool.run_parallel(run_subtree_task, <void*>self, n_subtrees)
        for i in range(n_subtrees):
            subtree = &self.subtrees[i]
            tree.attach_subtree(
                subtree.leaf, <TreeBuffer>self.workspaces[subtree.thread_index].subtree_buffer,
                subtree.start, subtree.stop,
            )
        return 0

    cdef int find_single_split(
        self, int32_t partition_node, uint64_t seed, SplitInfo* best_split, int thread_index
    ) except -1 nogil:
        """Find the best split of one node without applying it, for best-first growth."""
        cdef SubtreeWorkspace* workspace = &self.workspaces[thread_index]
        cdef const uint32_t* rows = self.start_subtree(partition_node, workspace)
        if load_node(&workspace.node_workspace, rows, self.partition.count_rows(partition_node)):
            self.search_loaded_node(
                &workspace.node_workspace, seed, workspace.constant_features, True, best_split
            )
            # The search counts no rows. The grower needs them only to predict the smaller child
            # before it partitions, so the children's weights are sufficient.
            best_split.n_rows[0] = best_split.hessian[0]
            best_split.n_rows[1] = best_split.hessian[1]
        return 0

    cdef uint32_t* start_subtree(
        self, int32_t partition_node, SubtreeWorkspace* workspace
    ) except NULL nogil:
        """Clear the first bitset of `constant_features`, and return a copy of the node's rows.

        The rows are followed by as many elements of scratch space.
        """
        cdef uint32_t* rows = <uint32_t*>reserve_bytes(
            &workspace.row_buffer, 2 * self.partition.count_rows(partition_node) * sizeof(uint32_t)
        )
        self.partition.copy_sorted_rows(partition_node, rows)
        memset(workspace.constant_features, 0, self.n_bitset_words * sizeof(uint64_t))
        return rows

    cdef int search_loaded_node(
        self, NodeWorkspace* node_workspace, uint64_t seed, uint64_t* constant_features,
        bint can_split_children, SplitInfo* best_split,
    ) except -1 nogil:
        """Search the node of the last `load_node` call, and return whether it has a split."""
        cdef double gain
        if node_workspace.n_rows < self.problem.min_split_rows:
            return False
        find_split_from_rows(
            node_workspace, self.problem.criterion, seed, constant_features, best_split
        )
        if (
            self.problem.criterion == ERROR
            and can_split_children
            and best_split.gain == get_zero_gain_sentinel()
        ):
            # No split changes the majority class, so all tie. The first threshold would remove one
            # bin per level, so Gini impurity selects the split instead.
            gain = best_split.gain
            find_split_from_rows(node_workspace, GINI, seed, constant_features, best_split)
            best_split.gain = gain
        return best_split.feature >= 0

    cdef int build_subtree(
        self, Subtree* subtree, SubtreeWorkspace* workspace, TreeBuffer buffer
    ) except -1 nogil:
        """Append the subtree to `buffer`, and set its `start` and `stop`."""
        cdef PendingNode stack[MAX_STACK_SIZE]
        cdef const ExpandEntry* root = &self.expand_entries[subtree.partition_node]
        cdef NodeWorkspace* node_workspace = &workspace.node_workspace
        cdef const uint16_t* classes = self.problem.classes
        cdef Py_ssize_t n_left, n_unchecked_rows = 0, top = 0
        cdef Py_ssize_t n_rows = self.partition.count_rows(subtree.partition_node)
        cdef uint32_t* rows = self.start_subtree(subtree.partition_node, workspace)
        cdef uint64_t* constant_features
        cdef int32_t left, right_first
        cdef PendingNode node
        cdef SplitInfo split
        subtree.start = buffer.get_offsets()
        stack[0] = PendingNode(
            rows, rows + n_rows, n_rows, 0, buffer.add_nodes(1), root.depth, root.seed
        )
        while top >= 0:
            node = stack[top]
            constant_features = workspace.constant_features + top * self.n_bitset_words
            top -= 1
            # Rows are sorted by class, so two of them show that a node is pure, without loading it.
            if (
                node.weight
                and classes
                and classes[node.rows[0]] == classes[node.rows[node.n_rows - 1]]
            ):
                buffer.allocate_leaf_values(node.index, classes[node.rows[0]], 1)[0] = 1
                buffer.stats[node.index].cover = node.weight * self.problem.weight_unit
                continue
            n_unchecked_rows += node.n_rows
            if n_unchecked_rows > SUBTREE_INTERRUPT_CHECK_ROWS:
                (<ThreadPool>workspace.nested_pool).check_interrupt()
                n_unchecked_rows = 0
            if not (
                load_node(node_workspace, node.rows, node.n_rows)
                and node.depth < self.max_depth
                and self.search_loaded_node(
                    node_workspace, derive_seed(node.seed, FEATURE_SAMPLING_STREAM),
                    constant_features, node.depth + 1 < self.max_depth, &split,
                )
            ):
                write_leaf_values(
                    node_workspace,
                    buffer.allocate_leaf_values(
                        node.index, get_first_leaf_output(node_workspace),
                        count_leaf_values(node_workspace),
                    ),
                )
                buffer.stats[node.index].cover = (
                    node_workspace.node.weight * self.problem.weight_unit
                )
                continue
            left = buffer.split_leaf(node.index, &split, node_workspace.columns)
            # The left rows stay at the start of `rows`, and the right rows move to the start of
            # `scratch`. Each child's scratch is the unused end of the other child's array.
            n_left = extract_right_rows(
                &buffer.nodes[node.index], buffer.category_bitsets, node_workspace.columns,
                node.rows, node.n_rows, node.scratch,
            )
            # Push both children, with the smaller on top.
            right_first = 2 * n_left > node.n_rows
            top += 2
            stack[top - right_first] = PendingNode(
                node.rows, node.scratch + node.n_rows - n_left, n_left, split.hessian[0], left,
                node.depth + 1, derive_seed(node.seed, 0),
            )
            stack[top - 1 + right_first] = PendingNode(
                node.scratch, node.rows + n_left, node.n_rows - n_left, split.hessian[1], left + 1,
                node.depth + 1, derive_seed(node.seed, 1),
            )
            # The lower entry inherits the parent's bitset in place, and the upper one gets a copy.
            # A bitset of one word needs no `memcpy`.
            constant_features[self.n_bitset_words] = constant_features[0]
            if self.n_bitset_words > 1:
                memcpy(
                    constant_features + self.n_bitset_words, constant_features,
                    self.n_bitset_words * sizeof(uint64_t),
                )
        subtree.stop = buffer.get_offsets()
        return 0


cdef int run_subtree_task(void* builder, Py_ssize_t index, int thread_index) except -1 nogil:
    cdef Subtree* subtree = &(<SubtreeBuilder>builder).subtrees[index]
    cdef SubtreeWorkspace* workspace = &(<SubtreeBuilder>builder).workspaces[thread_index]
    subtree.thread_index = thread_index
    return (<SubtreeBuilder>builder).build_subtree(
        subtree, workspace, <TreeBuffer>workspace.subtree_buffer
    )
