"""Statistics of the trees' root-to-leaf paths, which TreeSHAP needs independently of any row."""

from libc.stdint cimport int32_t

from boostcore._kernels.types cimport Leaf, Node, TreeView, decode_leaf
from boostcore._model.kernels.ensemble_view cimport EnsembleView, get_tree
from boostcore._runtime.memory cimport Arena

import numpy as np


cdef struct PathRecord:
    # A node on the current path of a depth-first traversal.
    Py_ssize_t node, n_visited_children
    double cover_fraction  # of the root's cover


def compute_path_statistics(
    EnsembleView ensemble, Py_ssize_t first_tree, Py_ssize_t stop_tree, Py_ssize_t max_depth
):
    """Traverse a range of trees, none of which may be deeper than `max_depth`.

    Returns
    -------
    expected_values : ndarray of shape (n_outputs,)
        Sum over the trees of their cover-weighted mean leaf value.
    n_path_features : ndarray of shape (n_trees,)
        For each tree, the maximum number of distinct features on one path.
    """
    cdef Arena arena = Arena()
    expected_values = np.zeros(ensemble.n_outputs)
    n_path_features = np.zeros(stop_tree - first_tree, "i4")
    cdef double* expected_value_data = <double*>arena.pin_array(expected_values, "f8")
    cdef int32_t* n_path_feature_data = <int32_t*>arena.pin_array(n_path_features, "i4")
    cdef int32_t* split_counts = <int32_t*>arena.allocate_zeros(
        ensemble.n_features * sizeof(int32_t)
    )
    cdef PathRecord* path = <PathRecord*>arena.allocate_zeros((max_depth + 1) * sizeof(PathRecord))
    cdef Py_ssize_t tree_index
    cdef TreeView tree
    with nogil:
        for tree_index in range(first_tree, stop_tree):
            tree = get_tree(ensemble, tree_index)
            n_path_feature_data[tree_index - first_tree] = traverse_paths(
                &tree, ensemble.covers + ensemble.offsets[tree_index].node, path, split_counts,
                expected_value_data,
            )
    return expected_values, n_path_features


cdef int32_t traverse_paths(
    const TreeView* tree, const double* covers, PathRecord* path, int32_t* split_counts,
    double* expected_values,
) noexcept nogil:
    """Add the tree's mean to `expected_values`, and return its entry of `n_path_features`.

    `split_counts` counts each feature's splits on the current path. It starts and ends as zeros.
    """
    cdef Py_ssize_t i, child, depth = 0
    cdef int32_t n_distinct_features = 0, max_distinct_features = 0
    cdef const Node* node
    cdef double total_cover
    cdef Leaf leaf
    path[0] = PathRecord(0, 0, 1)
    while depth >= 0:
        node = &tree.nodes[path[depth].node]
        if node.feature < 0:
            leaf = decode_leaf(node[0])
            max_distinct_features = max(max_distinct_features, n_distinct_features)
            for i in range(leaf.n_values):
                expected_values[leaf.first_output + i] += (
                    path[depth].cover_fraction * tree.values[leaf.value_start + i]
                )
            depth -= 1
        elif path[depth].n_visited_children == 2:
            split_counts[node.feature] -= 1
            n_distinct_features -= split_counts[node.feature] == 0
            depth -= 1
        else:
            if path[depth].n_visited_children == 0:
                n_distinct_features += split_counts[node.feature] == 0
                split_counts[node.feature] += 1
            child = node.left + path[depth].n_visited_children
            total_cover = covers[node.left] + covers[node.left + 1]
            path[depth].n_visited_children += 1
            path[depth + 1] = PathRecord(child, 0, path[depth].cover_fraction)
            depth += 1
            path[depth].cover_fraction *= covers[child] / total_cover if total_cover > 0 else 0.5
    return max_distinct_features
