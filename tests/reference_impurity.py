"""Brute-force NumPy reference implementations for impurity-based trees and AdaBoost."""

import numpy as np
import pytest
from reference_gradient import get_leaf_values, get_split_gain, route_rows


def compute_impurity(criterion, y, weights):
    """Return a node's impurity times its weight."""
    total_weight = weights.sum()
    if criterion == "squared_error":
        y = y.reshape(len(y), -1)
        return weights @ ((y - weights @ y / total_weight) ** 2).mean(axis=1)
    probabilities = np.bincount(y, weights) / total_weight
    if criterion == "entropy":
        return -total_weight * (
            probabilities[probabilities > 0] @ np.log2(probabilities[probabilities > 0])
        )
    return total_weight * (
        1 - (probabilities.max() if criterion == "error" else probabilities @ probabilities)
    )


def iterate_threshold_splits(values):
    """Yield the left-child mask of each threshold, with missing values on either side."""
    is_missing = np.isnan(values)
    for value in np.unique(values[~is_missing]):
        yield values <= value
        yield (values <= value) | is_missing


def find_best_gain(criterion, X, y, weights, min_samples_leaf=1):
    """Return the maximum gain over all thresholds, or None if no split is valid."""
    node_impurity = compute_impurity(criterion, y, weights)
    return max(
        (
            node_impurity
            - sum(compute_impurity(criterion, y[child], weights[child]) for child in (left, ~left))
            for values in X.T
            for left in iterate_threshold_splits(values)
            if min_samples_leaf <= left.sum() <= len(y) - min_samples_leaf
        ),
        default=None,
    )


def assert_optimal_tree(estimator, X, y, weights):
    """Compare every node of a fitted tree with an exhaustive split search.

    X must have so few distinct values that each has its own bin.
    """
    criterion, model = estimator.criterion, estimator.model_
    tree, rows = route_rows(model, 0, X)
    depths = tree.compute_depths()
    for node, node_rows in rows.items():
        node_impurity = compute_impurity(criterion, y[node_rows], weights[node_rows])
        tolerance = 1e-5 * node_impurity + 1e-9
        best_gain = find_best_gain(
            criterion, X[node_rows], y[node_rows], weights[node_rows], estimator.min_samples_leaf
        )
        assert tree.cover[node] == pytest.approx(weights[node_rows].sum(), 1e-9)
        assert len(node_rows) >= min(estimator.min_samples_leaf, len(y))
        if tree.feature[node] >= 0:
            child_rows = (rows[tree.nodes["left"][node] + child] for child in (0, 1))
            gain = node_impurity - sum(
                compute_impurity(criterion, y[child], weights[child]) for child in child_rows
            )
            assert gain >= best_gain - tolerance
            assert get_split_gain(tree, node) == pytest.approx(gain, abs=tolerance)
            continue
        is_pure = (y[node_rows] == y[node_rows][0]).all()
        assert is_pure or best_gain is None or depths[node] == estimator.max_depth
        if criterion == "squared_error":
            expected = weights[node_rows] @ y[node_rows]
        else:
            expected = np.bincount(
                np.searchsorted(model.classes, y[node_rows]), weights[node_rows], len(model.base)
            )
        values = get_leaf_values(tree, node, len(model.base))
        np.testing.assert_allclose(values, expected / weights[node_rows].sum(), 1e-8, 1e-9)


def compute_weighted_median(values, weights):
    """Return, per row of `values`, the smallest value whose cumulative weight reaches half."""
    order = np.argsort(values, axis=1)
    reaches_half = weights[order].cumsum(axis=1) >= weights.sum() / 2
    return np.take_along_axis(values, order, 1)[np.arange(len(values)), reaches_half.argmax(axis=1)]
