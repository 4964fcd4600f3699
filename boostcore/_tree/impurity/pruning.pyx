"""Minimal cost-complexity pruning (`ccp_alpha`) of a finished impurity tree.

The pruned tree maximizes (sum of its split gains) - leaf_cost * (number of splits). Define the
*net gain* of a leaf as 0, and that of a split node as

    max(gain - leaf_cost + net gain of left child + net gain of right child, 0).

A split is kept if it and all its ancestors have a positive net gain.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from boostcore._kernels.types cimport Leaf, Node, decode_leaf
from boostcore._runtime.memory cimport Arena
from boostcore._tree.histogram.tree_buffer cimport NodeStats


cdef TreeBuffer prune_tree(TreeBuffer tree, double leaf_cost, int n_outputs):
    """Return a pruned copy of `tree`, whose nodes must have their covers (sums of weights).

    `leaf_cost` is in the units of the gains. Each new leaf has `n_outputs` values: the means of the
    leaves that it replaces, weighted by cover.
    """
    cdef Arena arena = Arena()
    cdef TreeBuffer pruned = TreeBuffer()
    cdef double* net_gains = <double*>arena.allocate_zeros(tree.n_nodes * sizeof(double))
    # For each node, its index in `pruned`, or that of the leaf that replaces its ancestor.
    cdef int32_t* pruned_indices = <int32_t*>arena.allocate_zeros(tree.n_nodes * sizeof(int32_t))
    cdef Py_ssize_t index, pruned_index
    cdef Node node
    for index in range(tree.n_nodes - 1, -1, -1):  # children follow their parent
        node = tree.nodes[index]
        if node.feature >= 0:
            net_gains[index] = max(
                tree.stats[index].gain - leaf_cost
                + net_gains[node.left] + net_gains[node.left + 1],
                0.0,
            )
    pruned.reset()
    if tree.n_bitset_words:
        memcpy(
            pruned.add_bitset_words(tree.n_bitset_words), tree.category_bitsets,
            4 * tree.n_bitset_words,
        )
    for index in range(tree.n_nodes):
        node, pruned_index = tree.nodes[index], pruned_indices[index]
        # A nonzero cover means that an ancestor has already become this leaf.
        if pruned.stats[pruned_index].cover == 0:
            pruned.stats[pruned_index] = NodeStats(tree.stats[index].cover, tree.stats[index].gain)
            if net_gains[index] > 0:
                pruned_indices[node.left] = pruned.add_nodes(2)
                pruned_indices[node.left + 1] = pruned_indices[node.left] + 1
                pruned.nodes[pruned_index] = node
                pruned.nodes[pruned_index].left = pruned_indices[node.left]
                continue
            memset(
                pruned.allocate_leaf_values(pruned_index, 0, n_outputs), 0,
                n_outputs * sizeof(double),
            )
        if node.feature >= 0:
            pruned_indices[node.left] = pruned_indices[node.left + 1] = <int32_t>pruned_index
        else:
            merge_leaf(tree, index, pruned, pruned_index)
    return pruned


cdef void merge_leaf(
    TreeBuffer tree, Py_ssize_t index, TreeBuffer pruned, Py_ssize_t pruned_index
) noexcept:
    """Add the values of a leaf of `tree`, weighted by cover, to the leaf that replaces it."""
    cdef Leaf leaf = decode_leaf(tree.nodes[index])
    cdef double* values = (
        pruned.values + decode_leaf(pruned.nodes[pruned_index]).value_start + leaf.first_output
    )
    cdef double cover_fraction = tree.stats[index].cover / pruned.stats[pruned_index].cover
    cdef int k
    for k in range(leaf.n_values):
        values[k] += cover_fraction * tree.values[leaf.value_start + k]
