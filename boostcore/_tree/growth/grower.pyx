"""Leaf-wise tree growth: split the best leaf until there are `max_leaves`, or none can be split.

The tree learners in `_tree/gradient` and `_tree/impurity` call `TreeGrower.grow_tree` for the
structure of each tree, and then compute the leaf values themselves.

A leaf whose best split is known goes through two steps:

expand
    Partition its rows (`DataPartition`), then build its children's histograms and find their best
    splits (`Splitter`). This is nearly all of the work.
apply
    Add the split to the output tree, and its children to the *frontier*: the priority queue of the
    leaves that can be split.

Expanding one leaf at a time would synchronize the threads, and the distributed workers, once per
leaf. So the best few leaves of the frontier are expanded together, in a *batch*, before it is
certain that all of them will be applied. The *speculative tree* records every expansion, and the
partition, the histogram pool and the splitter use its node indices. Splits are applied strictly in
order of priority, so the output tree does not depend on the batch size.

In this module, `node` is an index in the speculative tree, and `tree_node` in the output tree.
"""

from libc.math cimport INFINITY
from libc.stdlib cimport free

from boostcore._runtime.memory cimport reserve_bytes
from boostcore._runtime.random cimport derive_seed
from boostcore._tree.growth.frontier cimport FrontierEntry
from boostcore._tree.growth.splitter cimport MAX_BATCH_NODES, make_empty_node_task
from boostcore._tree.histogram.data_partition cimport PartitionTask
from boostcore._tree.kernels.split cimport LeafValueBounds

from boostcore._thresholds import speed

cdef Py_ssize_t MAX_POOLED_HISTOGRAMS = speed.MAX_POOLED_HISTOGRAMS
cdef Py_ssize_t REMAINING_SPLITS_PER_SPECULATION = speed.REMAINING_SPLITS_PER_SPECULATION


cdef class TreeGrower:
    """Grows the structure of one tree at a time, using all threads of the splitter's pool.

    Parameters
    ----------
    splitter : Splitter
        An initialized subclass, which also provides the `DataPartition`.
    config : GrowthConfig
        The limits of the tree.
    """

    def __cinit__(self, Splitter splitter, config):
        self.splitter, self.partition = splitter, splitter.partition
        self.max_leaves, self.max_depth = config.max_leaves, config.max_depth
        self.best_first, self.max_batch_nodes = config.best_first, splitter.max_jobs // 2
        self.speculative_tree, self.frontier = TreeBuffer(), Frontier()
        self.histogram_pool = HistogramPool(
            min(
                splitter.max_histograms, self.max_leaves + splitter.max_jobs, MAX_POOLED_HISTOGRAMS
            ),
            splitter.histogram_size,
        )

    def __dealloc__(self):
        free(self.expand_entry_memory.data)
        free(self.speculative_node_memory.data)

    cdef int grow_tree(self, uint64_t seed, TreeBuffer tree) except -1 nogil:
        """Write the splits of a new tree to `tree`. Its leaves have no values yet.

        The caller must have selected the root's rows in `partition`. Afterwards, the rows of
        `tree_node` are those of the partition's node `speculative_nodes[tree_node]`.
        """
        cdef Py_ssize_t n_remaining_splits = self.max_leaves - 1
        self.initialize_root(seed, tree)
        while n_remaining_splits and self.frontier.size:
            if self.speculative_tree.nodes[self.frontier.entries[0].speculative_node].left < 0:
                self.expand_batch(n_remaining_splits)
            self.apply_split(self.frontier.pop().tree_node, tree)
            n_remaining_splits -= 1
        return self.partition.materialize_bitset()

    cdef int initialize_root(self, uint64_t seed, TreeBuffer tree) except -1 nogil:
        """Reset the state, sample the tree's features, and find the best split of the root."""
        cdef double min_split_rows = self.splitter.min_split_rows
        cdef ExpandEntry* root
        self.splitter.column_sampler.sample_tree_features(
            derive_seed(seed, FEATURE_SAMPLING_STREAM)
        )
        self.histogram_pool.reset()
        self.frontier.size = 0
        tree.reset()
        self.speculative_tree.reset()
        root = <ExpandEntry*>reserve_bytes(&self.expand_entry_memory, sizeof(ExpandEntry))
        root.seed, root.depth = derive_seed(seed, ROOT_STREAM), 0
        root.split.feature, root.parent = -1, -1
        self.expand_entries, self.n_interaction_masks = root, 0
        # A distributed worker does not know the root's total row count, so it always searches.
        if (
            self.splitter.context.resolve_row_count(self.partition.count_rows(0), min_split_rows)
            >= min_split_rows
        ):
            self.splitter.add_job(
                self.make_node_task(0, self.histogram_pool.acquire_histogram(), True),
                make_empty_node_task(),
            )
            self.run_pending_jobs()
        return self.enqueue_leaf(0, 0, tree)

    cdef int expand_batch(self, Py_ssize_t n_remaining_splits) except -1 nogil:
        """Expand the best leaf of the frontier, and speculatively the leaves that follow it."""
        cdef FrontierEntry popped[2 * MAX_BATCH_NODES]
        cdef PartitionTask tasks[MAX_BATCH_NODES]
        cdef double* histograms[MAX_BATCH_NODES]
        cdef int i, n_popped = 0, n_nodes = 0
        cdef int32_t node
        cdef const SplitInfo* split
        cdef Py_ssize_t max_popped = min(
            1 + n_remaining_splits // REMAINING_SPLITS_PER_SPECULATION,
            <Py_ssize_t>(2 * self.max_batch_nodes),
        )
        while self.frontier.size and n_popped < max_popped and n_nodes < self.max_batch_nodes:
            popped[n_popped] = self.frontier.pop()
            node = popped[n_popped].speculative_node
            n_popped += 1
            if self.speculative_tree.nodes[node].left < 0:  # not expanded by a previous batch
                self.add_speculative_children(node)
                split = &self.expand_entries[node].split
                tasks[n_nodes] = PartitionTask(node, split.n_rows[1] < split.n_rows[0])
                histograms[n_nodes] = self.histogram_pool.reacquire_histogram(
                    self.expand_entries[node].histogram, node
                )
                n_nodes += 1
        # The leaves stay in the frontier until their splits are applied.
        for i in range(n_popped):
            self.frontier.push(popped[i])
        self.partition.split_nodes(self.speculative_tree, tasks, n_nodes)
        if n_remaining_splits > 1:  # the children of the last split need no search
            for i in range(n_nodes):
                self.add_child_jobs(tasks[i].node, histograms[i])
        return self.run_pending_jobs()

    cdef int add_speculative_children(self, int32_t node) except -1 nogil:
        """Split `node` in the speculative tree, and initialize the entries of its children."""
        cdef int32_t side, left = self.speculative_tree.split_leaf(
            node, &self.expand_entries[node].split, self.partition.columns.items
        )
        cdef ExpandEntry* child
        self.expand_entries = <ExpandEntry*>reserve_bytes(
            &self.expand_entry_memory, self.speculative_tree.n_nodes * sizeof(ExpandEntry)
        )
        for side in range(2):
            child = &self.expand_entries[left + side]
            child.seed = derive_seed(self.expand_entries[node].seed, side)
            child.depth = self.expand_entries[node].depth + 1
            child.split.feature, child.parent = -1, node
        return 0

    cdef void add_child_jobs(self, int32_t node, double* parent_histogram) noexcept nogil:
        """Add the splitter jobs for the children of `node`, whose rows have been partitioned.

        If possible, only the smaller child's histogram is built from rows, and the larger child's
        is obtained by subtraction. `parent_histogram` is NULL if it was not cached.
        """
        cdef int32_t side, smaller, left = self.speculative_tree.nodes[node].left
        cdef SplitInfo* split = &self.expand_entries[node].split
        cdef bint is_splittable[2]
        cdef double* histogram
        for side in range(2):
            # Not every splitter counts rows, so a single process takes the partition's count.
            split.n_rows[side] = self.splitter.context.resolve_row_count(
                self.partition.count_rows(left + side), split.n_rows[side]
            )
            is_splittable[side] = (
                self.expand_entries[node].depth + 1 < self.max_depth
                and split.n_rows[side] >= self.splitter.min_split_rows
                and split.hessian[side] >= self.splitter.min_split_hessian
            )
        smaller = split.n_rows[1] < split.n_rows[0]
        if parent_histogram != NULL and is_splittable[1 - smaller]:
            histogram = self.histogram_pool.acquire_histogram()
            self.splitter.add_job(
                self.make_node_task(left + smaller, histogram, is_splittable[smaller]),
                self.make_node_task(left + 1 - smaller, parent_histogram, True),
            )
            return
        if parent_histogram != NULL:
            self.histogram_pool.release_histogram(parent_histogram)
        for side in range(2):
            if is_splittable[side]:
                histogram = self.histogram_pool.acquire_histogram()
                self.splitter.add_job(
                    self.make_node_task(left + side, histogram, True), make_empty_node_task()
                )

    cdef NodeTask make_node_task(
        self, int32_t node, double* histogram, bint is_splittable
    ) noexcept nogil:
        """Assign `histogram` to `node`, and return its task with the constraints that it inherits.

        If `is_splittable` is False, the node is not searched; its sibling needs the histogram.
        """
        cdef ExpandEntry* entry = &self.expand_entries[node]
        cdef NodeTask task = NodeTask(
            node, histogram, NULL, derive_seed(entry.seed, FEATURE_SAMPLING_STREAM), NULL,
            LeafValueBounds(-INFINITY, INFINITY),
        )
        cdef int32_t side, ancestor = entry.parent
        entry.histogram = histogram
        if not is_splittable:
            return task
        task.best_split = &entry.split
        if entry.parent >= 0:
            side = node - self.speculative_tree.nodes[entry.parent].left
            task.bounds = self.expand_entries[entry.parent].split.bounds[side]
        if self.interaction_constraints is not None:
            while ancestor >= 0:
                self.interaction_constraints.add_path_feature(
                    self.speculative_tree.nodes[ancestor].feature
                )
                ancestor = self.expand_entries[ancestor].parent
            task.feature_mask = self.interaction_constraints.compute_allowed_mask(
                self.n_interaction_masks
            )
            self.n_interaction_masks += 1
        return task

    cdef int run_pending_jobs(self) except -1 nogil:
        """Run the splitter's jobs, and then cache or release each of their histograms."""
        cdef const NodeTask* task
        cdef int index
        for index in range(self.splitter.n_jobs):
            # Except at the root, building a histogram requires a list of row indices.
            if 0 < self.splitter.jobs[index].nodes[0].node == self.partition.bitset_node:
                self.partition.materialize_bitset()
        self.splitter.run_jobs()
        for index in range(2 * self.splitter.n_jobs):
            task = &self.splitter.jobs[index // 2].nodes[index % 2]
            if (
                task.best_split != NULL and task.best_split.feature >= 0
                and self.partition.count_rows(task.node) >= self.splitter.min_cached_rows
            ):
                self.histogram_pool.cache_histogram(
                    task.histogram, task.node, self.get_priority(task.node)
                )
            elif task.histogram != NULL:
                self.histogram_pool.release_histogram(task.histogram)
        self.splitter.n_jobs = self.n_interaction_masks = 0
        return 0

    cdef double get_priority(self, int32_t node) noexcept nogil:
        """Return the gain of `node` or, if the order does not affect the splits, its depth.

        Depth-first order minimizes the number of cached histograms.
        """
        cdef const ExpandEntry* entry = &self.expand_entries[node]
        return entry.split.gain if self.best_first else entry.depth

    cdef int enqueue_leaf(self, int32_t tree_node, int32_t node, TreeBuffer tree) except -1 nogil:
        """Map the new leaf `tree_node` to `node`, and add it to the frontier if it has a split."""
        self.speculative_nodes = <int32_t*>reserve_bytes(
            &self.speculative_node_memory, 4 * tree.n_nodes
        )
        self.speculative_nodes[tree_node] = node
        if self.expand_entries[node].split.feature >= 0:
            self.frontier.push(FrontierEntry(self.get_priority(node), tree_node, node))
        return 0

    cdef int apply_split(self, int32_t tree_node, TreeBuffer tree) except -1 nogil:
        """Split the expanded leaf `tree_node` in the output tree, and enqueue its children."""
        cdef int32_t node = self.speculative_nodes[tree_node]
        cdef int32_t tree_left = tree.split_leaf(
            tree_node, &self.expand_entries[node].split, self.partition.columns.items
        )
        tree.stats[tree_node].gain *= self.splitter.gain_unit
        self.enqueue_leaf(tree_left, self.speculative_tree.nodes[node].left, tree)
        return self.enqueue_leaf(tree_left + 1, self.speculative_tree.nodes[node].left + 1, tree)
