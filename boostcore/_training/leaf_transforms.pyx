"""Rewrite the leaves of a grown tree in place, before the tree joins an ensemble.

A classification tree is grown with class probabilities in its leaves. AdaBoost and hard voting
replace them with the values that the tree adds to the ensemble's raw scores, so that prediction
is a plain sum. Binary AdaBoost has a single score, which is positive for class 1.

A leaf stores the values of the outputs `first_output` to `first_output + n_values - 1`; the other
outputs are 0. A node is a leaf if its `feature` is negative.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from boostcore._kernels.exp_log cimport log_double
from boostcore._kernels.types cimport Leaf, decode_leaf
from boostcore._runtime.memory cimport Arena

import numpy as np


def build_leaf_table(leaf_values):
    """Return a `TreeBuffer` without splits, in which node i is a leaf with `leaf_values[i]`.

    This lets AdaBoost process the predictions of an external estimator like those of a tree.
    """
    cdef Arena arena = Arena()
    cdef TreeBuffer tree = TreeBuffer()
    cdef const double* values = <double*>arena.pin_array(
        np.ascontiguousarray(leaf_values, "f8"), "f8"
    )
    cdef Py_ssize_t node, n_outputs = leaf_values.shape[1]
    tree.add_nodes(len(leaf_values))
    for node in range(tree.n_nodes):
        memcpy(
            tree.allocate_leaf_values(node, 0, <int>n_outputs),
            values + node * n_outputs,
            sizeof(double) * n_outputs,
        )
        tree.stats[node].cover = 1
    return tree


cdef int find_leaf_class(TreeBuffer tree, Py_ssize_t node) noexcept:
    """Return the most probable class of a leaf (the first in a tie), or 0 for a split node."""
    cdef Leaf leaf = decode_leaf(tree.nodes[node])
    cdef int k, best_index = 0
    if tree.nodes[node].feature >= 0:
        return 0
    for k in range(leaf.n_values):
        if tree.values[leaf.value_start + k] > tree.values[leaf.value_start + best_index]:
            best_index = k
    return leaf.first_output + best_index


def set_vote_leaves(TreeBuffer tree, double vote_weight, bint is_binary):
    """Make each leaf add `vote_weight` to the score of its most probable class.

    If `is_binary` is True there is one score, and a vote for class 0 adds `-vote_weight`.
    """
    cdef Py_ssize_t node
    cdef int class_index
    # The new values overwrite the probabilities, so the first pass saves each leaf's class in
    # its `gain`, which a leaf does not use.
    for node in range(tree.n_nodes):
        if tree.nodes[node].feature < 0:
            tree.stats[node].gain = find_leaf_class(tree, node)
    tree.n_values = 0
    for node in range(tree.n_nodes):
        if tree.nodes[node].feature < 0:
            class_index = <int>tree.stats[node].gain
            if is_binary:
                tree.allocate_leaf_values(node, 0, 1)[0] = (
                    vote_weight if class_index else -vote_weight
                )
            else:
                tree.allocate_leaf_values(node, class_index, 1)[0] = vote_weight


def set_log_odds_leaves(TreeBuffer tree, double learning_rate, double smoothing, int n_classes):
    """Set the leaves of Real AdaBoost: `learning_rate / 2 * log(p)`, centered over the classes.

    Here p is the weight of a class in the leaf plus `smoothing`; the weights of the tree sum to 1.
    With two classes the leaf holds the difference of the two scores. Return the largest
    difference between two classes' scores in any leaf.
    """
    cdef Arena arena = Arena()
    # A copy of the leaf values, followed by the class scores of the current leaf.
    cdef double* probabilities = <double*>arena.allocate_zeros(
        sizeof(double) * (tree.n_values + n_classes)
    )
    cdef double* scores = probabilities + tree.n_values
    cdef double* values
    cdef double mean_score, min_score, max_score, max_score_range = 0
    cdef Py_ssize_t node, k
    cdef Leaf leaf
    memcpy(probabilities, tree.values, sizeof(double) * tree.n_values)
    tree.n_values = 0
    for node in range(tree.n_nodes):
        if tree.nodes[node].feature >= 0:
            continue
        leaf = decode_leaf(tree.nodes[node])
        mean_score, min_score, max_score = 0, INFINITY, -INFINITY
        for k in range(n_classes):
            scores[k] = smoothing
            if leaf.first_output <= k < leaf.first_output + leaf.n_values:
                scores[k] += (
                    probabilities[leaf.value_start + k - leaf.first_output] * tree.stats[node].cover
                )
            scores[k] = learning_rate / 2 * log_double(scores[k])
            mean_score = mean_score + scores[k] / n_classes
            min_score, max_score = min(min_score, scores[k]), max(max_score, scores[k])
        max_score_range = max(max_score_range, max_score - min_score)
        if n_classes > 2:
            values = tree.allocate_leaf_values(node, 0, n_classes)
            for k in range(n_classes):
                values[k] = scores[k] - mean_score
        else:
            tree.allocate_leaf_values(node, 0, 1)[0] = scores[1] - scores[0]
    return max_score_range


def scale_leaf_values(TreeBuffer tree, double factor):
    """Multiply every leaf value by `factor`."""
    cdef double* values = tree.values
    cdef Py_ssize_t i
    for i in range(tree.n_values):
        values[i] *= factor


def normalize_gains(TreeBuffer tree, double estimator_weight):
    """Scale the split gains to sum to `estimator_weight`, which weights feature importances."""
    cdef double total_gain = 0
    cdef Py_ssize_t node
    for node in range(tree.n_nodes):
        total_gain += tree.stats[node].gain if tree.nodes[node].feature >= 0 else 0
    if total_gain > 0:
        for node in range(tree.n_nodes):
            tree.stats[node].gain = tree.stats[node].gain / total_gain * estimator_weight
