"""Tree traversal for one row, used by `SmallBatchPredictor`.

Traversing one tree is a chain of dependent loads. This kernel advances eight trees by one node in
each iteration, without branches, so that the CPU overlaps their chains. It reads a table of 8-byte
nodes, half the size of the model's own.
"""

from libc.stdint cimport UINT16_MAX

from boostcore._kernels.linear_terms cimport TermGroup, sum_leaf_terms
from boostcore._kernels.types cimport Leaf, Node, TreeView, decode_leaf
from boostcore._model.kernels.ensemble_view cimport TreeOffsets, get_tree

from boostcore._thresholds import speed

cdef Py_ssize_t MAX_SINGLE_ROW_TABLE_NODES = speed.MAX_SINGLE_ROW_TABLE_NODES

cdef enum:
    TREES_PER_GROUP = 8
    BITSET_SLOT = 65535  # the bin_slot of a split that tests a category bitset


cdef bint supports_single_row(EnsembleView ensemble) noexcept:
    """Return whether the bin slots fit in 16 bits, and the node table is small enough to build."""
    return (
        2 * ensemble.n_used_features < BITSET_SLOT
        and ensemble.offsets[ensemble.n_trees].node <= MAX_SINGLE_ROW_TABLE_NODES
    )


cdef class SingleRowPredictor:
    """For each row, call `set_bin` for every used feature, and then `add_leaf_values`.

    It holds the current row's bins, so only one thread at a time may use it.
    """

    def __cinit__(self, EnsembleView ensemble):
        cdef Py_ssize_t i, tree_index, root, n_nodes = ensemble.offsets[ensemble.n_trees].node
        cdef TreeView tree
        cdef Node node
        self.arena, self.ensemble = Arena(), ensemble
        self.nodes = <CompactNode*>self.arena.allocate_zeros(n_nodes * sizeof(CompactNode))
        if ensemble.term_table is not None:
            self.raw_values = <double*>self.arena.allocate_zeros(
                ensemble.term_table.n_columns * sizeof(double)
            )
        elif ensemble.n_outputs == 1:
            self.leaf_values = <double*>self.arena.allocate_zeros(n_nodes * sizeof(double))
        self.row_bins = <uint16_t*>self.arena.allocate_zeros(
            2 * ensemble.n_used_features * sizeof(uint16_t)
        )
        self.used_feature_indices = <uint16_t*>self.arena.allocate_zeros(
            ensemble.n_features * sizeof(uint16_t)
        )
        for i in range(ensemble.n_used_features):
            self.used_feature_indices[ensemble.used_features[i]] = <uint16_t>i
        for tree_index in range(ensemble.n_trees):
            tree, root = get_tree(ensemble, tree_index), ensemble.offsets[tree_index].node
            for i in range(tree.n_nodes):
                node = tree.nodes[i]
                if node.feature < 0:
                    # No bin exceeds this threshold, so the traversal stays at the leaf.
                    self.nodes[root + i] = CompactNode(root + i, 0, UINT16_MAX)
                    if self.leaf_values != NULL:
                        self.leaf_values[root + i] = tree.values[decode_leaf(node).value_start]
                elif node.bitset_start >= 0:
                    self.nodes[root + i] = CompactNode(root + node.left, BITSET_SLOT, 0)
                else:
                    # If missing values go right, use the odd slot, whose values are lower by 1.
                    self.nodes[root + i] = CompactNode(
                        root + node.left,
                        2 * self.used_feature_indices[node.feature] + 1 - node.missing_left,
                        node.last_left_bin - 1 + node.missing_left,
                    )

    cdef void add_leaf_values(self, const double* row_values, double* scores) noexcept nogil:
        """Add the current row's leaf values to its `scores`, in tree order.

        `row_values` holds the raw values of the used features, which only linear leaves read.
        """
        cdef size_t leaves[TREES_PER_GROUP]
        cdef const TreeOffsets* offsets
        cdef const double* values
        cdef Py_ssize_t i, j, n_trees, first_tree = 0
        cdef double score
        cdef Leaf leaf
        cdef const TermGroup* group
        for i in range(0 if self.raw_values == NULL else self.ensemble.term_table.n_columns):
            self.raw_values[i] = row_values[self.ensemble.term_table.reader_columns[i]]
        while first_tree < self.ensemble.n_trees:
            offsets = self.ensemble.offsets + first_tree
            n_trees = min(<Py_ssize_t>TREES_PER_GROUP, self.ensemble.n_trees - first_tree)
            # With a constant flag, the compiler removes the bitset test from the second call.
            if offsets[n_trees].bitset > offsets.bitset:
                traverse_group(self, offsets, n_trees, True, leaves)
            else:
                traverse_group(self, offsets, n_trees, False, leaves)
            first_tree += n_trees
            if self.leaf_values != NULL:
                score = scores[0]
                for i in range(n_trees):
                    score += self.leaf_values[leaves[i]]
                scores[0] = score
                continue
            for i in range(n_trees):
                leaf = decode_leaf(self.ensemble.nodes[leaves[i]])
                values = self.ensemble.values + offsets[i].value + leaf.value_start
                scores[leaf.first_output] += values[0]
                for j in range(1, leaf.n_values):
                    scores[leaf.first_output + j] += values[j]
                if self.raw_values != NULL:
                    group = self.ensemble.term_table.groups
                    group += self.ensemble.term_table.node_groups[leaves[i]]
                    scores[leaf.first_output] += sum_leaf_terms(group, self.raw_values)


cdef inline void traverse_group(
    SingleRowPredictor predictor, const TreeOffsets* offsets, Py_ssize_t n_trees, bint has_bitsets,
    size_t* leaves,
) noexcept nogil:
    """Write the row's leaf in each of `n_trees` trees, as an index among all nodes.

    A group of fewer than TREES_PER_GROUP trees repeats its last tree, so the loops always unroll.
    """
    cdef const CompactNode* nodes = predictor.nodes
    cdef const uint16_t* row_bins = predictor.row_bins
    cdef const CompactNode* node
    cdef const Node* full_node
    cdef size_t node_indices[TREES_PER_GROUP]
    cdef Py_ssize_t i
    cdef size_t bin, index_sum = 0, previous_index_sum = <size_t>-1
    for i in range(TREES_PER_GROUP):
        node_indices[i] = offsets[min(i, n_trees - 1)].node
    # Children follow their parents, so the sum grows until every tree has reached a leaf.
    while index_sum != previous_index_sum:
        previous_index_sum, index_sum = index_sum, 0
        for i in range(TREES_PER_GROUP):
            node = nodes + node_indices[i]
            if has_bitsets and node.bin_slot == BITSET_SLOT:
                full_node = predictor.ensemble.nodes + node_indices[i]
                bin = row_bins[2 * predictor.used_feature_indices[full_node.feature]]
                # The right child, or the left child if the bin's bit is set.
                node_indices[i] = node.left + 1 - (
                    predictor.ensemble.category_bitsets[
                        offsets[min(i, n_trees - 1)].bitset + full_node.bitset_start + (bin >> 5)
                    ] >> (bin & 31) & 1
                )
            else:
                node_indices[i] = <size_t>node.left + (row_bins[node.bin_slot] > node.threshold)
            index_sum += node_indices[i]
    for i in range(TREES_PER_GROUP):
        leaves[i] = node_indices[i]
