"""The per-node part of model_validation.py: checks every index that a kernel will follow."""

from libc.stdint cimport INT32_MAX, int32_t, uint8_t

from boostcore._kernels.types cimport Leaf, Node, decode_leaf
from boostcore._model.kernels.ensemble_view cimport TreeOffsets
from boostcore._runtime.memory cimport Arena


cdef struct IndexLimits:
    const int32_t* n_bins  # by feature
    const uint8_t* allows_bitsets  # by feature: whether a split may test a category bitset
    Py_ssize_t n_features, n_outputs


def find_invalid_tree(trees, n_bins, allows_bitsets, Py_ssize_t n_outputs):
    """Return the index of the first invalid tree, or -1. `trees.offsets` must already be valid."""
    cdef Arena arena = Arena()
    cdef const TreeOffsets* offsets = <const TreeOffsets*>arena.pin_array(trees.offsets, "i8")
    cdef const Node* nodes = <const Node*>arena.pin_array(trees.nodes.view("u1"), "u1")
    cdef uint8_t* has_parent = <uint8_t*>arena.allocate_zeros(len(trees.nodes))
    cdef IndexLimits limits = IndexLimits(
        <int32_t*>arena.pin_array(n_bins, "i4"), <uint8_t*>arena.pin_array(allows_bitsets, "u1"),
        len(n_bins), n_outputs,
    )
    cdef Py_ssize_t tree_index
    cdef TreeOffsets start, stop, lengths
    for tree_index in range(len(trees)):
        start, stop = offsets[tree_index], offsets[tree_index + 1]
        lengths = TreeOffsets(
            stop.node - start.node, stop.cover - start.cover, stop.gain - start.gain,
            stop.value - start.value, stop.bitset - start.bitset,
        )
        if not is_valid_tree(nodes + start.node, lengths, &limits, has_parent + start.node):
            return tree_index
    return -1


cdef bint is_valid_tree(
    const Node* nodes, TreeOffsets lengths, const IndexLimits* limits, uint8_t* has_parent
) noexcept nogil:
    """Check one tree, whose length in each array is `lengths`. `has_parent` must start as zeros.

    The nodes form a tree if each one except the root has exactly one parent, which precedes it.
    """
    cdef Py_ssize_t index, left, n_bitset_words, n_nodes = lengths.node
    cdef Node node
    cdef Leaf leaf
    # There is one gain per split, and one cover per node.
    if lengths.node != 2 * lengths.gain + 1 or lengths.cover != n_nodes or n_nodes > INT32_MAX:
        return False
    for index in range(n_nodes):
        node, leaf, left = nodes[index], decode_leaf(nodes[index]), nodes[index].left
        if has_parent[index] != (index > 0) or not -1 <= node.feature < limits.n_features:
            return False
        if node.feature < 0:
            if left != -1 or leaf.n_values == 0:
                return False
            if leaf.first_output + leaf.n_values > limits.n_outputs:
                return False
            if not 0 <= leaf.value_start <= lengths.value - leaf.n_values:
                return False
            continue
        if not index < left < n_nodes - 1 or has_parent[left] or has_parent[left + 1]:
            return False
        has_parent[left] = has_parent[left + 1] = True
        if node.missing_left > 1 or node.bitset_start < -1:
            return False
        # The kernels cannot encode a threshold split that sends no bin left.
        if node.bitset_start < 0 and node.last_left_bin == 0 and not node.missing_left:
            return False
        n_bitset_words = (limits.n_bins[node.feature] + 31) // 32
        if node.bitset_start >= 0 and (
            node.bitset_start + n_bitset_words > lengths.bitset
            or not limits.allows_bitsets[node.feature]
        ):
            return False
    return True
