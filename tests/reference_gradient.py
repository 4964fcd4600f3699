"""Brute-force float64 reference implementations for prediction and gradient boosting.

They work on individual rows, without histograms or gradient quantization.
"""

from dataclasses import dataclass

import numpy as np
import pytest

from boostcore import Dataset
from boostcore._model.tree_arrays import LEAF_DTYPE


def route_rows(model, tree_index, X):
    """Return tree `tree_index` of `model`, and a dict from node index to the rows that reach it."""
    tree = model.trees[tree_index]
    rows, thresholds = {0: np.arange(len(X))}, tree.threshold
    for index, node in enumerate(tree.nodes):
        if node["feature"] < 0:
            continue
        values, feature = X[rows[index], node["feature"]], model.schema.features[node["feature"]]
        if feature.is_categorical:
            category_to_bin = {
                category: bin_index for bin_index, category in enumerate(feature.categories, 1)
            }
            bins = np.array([category_to_bin.get(value, 0) for value in values.tolist()], int)
            left = np.where(bins == 0, node["missing_left"], bins <= node["last_left_bin"]) == 1
            if node["bitset_start"] >= 0:
                left = (
                    tree.category_bitsets[node["bitset_start"] + bins // 32] >> bins % 32 & 1 == 1
                )
        else:
            left = (
                np.where(np.isnan(values), node["missing_left"], values <= thresholds[index]) == 1
            )
        rows[node["left"]], rows[node["left"] + 1] = rows[index][left], rows[index][~left]
    return tree, rows


def get_leaf_values(tree, index, n_outputs):
    leaf, values = tree.nodes.view(LEAF_DTYPE)[index], np.zeros(n_outputs)
    n_values = leaf["n_values"]
    values[leaf["first_output"] :][:n_values] = tree.value[leaf["value_start"] :][:n_values]
    return values


def get_split_gain(tree, index):
    return tree.gain[np.count_nonzero(tree.feature[:index] >= 0)]


def predict_raw(model, X):
    raw = np.tile(model.base, (len(X), 1))
    for tree_index in range(len(model.trees)):
        tree, rows = route_rows(model, tree_index, X)
        for index, node_rows in rows.items():
            if tree.feature[index] < 0:
                raw[node_rows] += get_leaf_values(tree, index, raw.shape[1])
    return raw


def compute_probabilities(raw):
    if raw.shape[1] == 1:
        raw = np.column_stack([np.zeros(len(raw)), raw])
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def compute_derivatives(raw, y, n_classes):
    if not n_classes:
        return raw - y[:, None], np.ones_like(raw)
    p = compute_probabilities(raw)
    gradient, hessian = p - np.eye(n_classes)[y], p * (1 - p)
    if n_classes == 2:
        return gradient[:, 1:], hessian[:, 1:]
    return gradient, hessian * n_classes / (n_classes - 1)


@dataclass
class ReferenceObjective:
    """The weighted gradients and hessians of one tree, with its regularization and leaf limits."""

    gradient: np.ndarray
    hessian: np.ndarray
    l1: float
    l2: float
    min_samples_leaf: int
    min_hessian: float

    def apply_l1_shrinkage(self, gradient):
        return np.sign(gradient) * np.maximum(np.abs(gradient) - self.l1, 0)

    def compute_score(self, gradient, hessian):
        return self.apply_l1_shrinkage(gradient) ** 2 / (hessian + self.l2)

    def score_rows(self, rows):
        return self.compute_score(self.gradient[rows].sum(), self.hessian[rows].sum())

    def compute_newton_step(self, rows):
        return -self.apply_l1_shrinkage(self.gradient[rows].sum()) / (
            self.hessian[rows].sum() + self.l2
        )

    def find_best_gain(self, bins, rows):
        """Return the maximum gain over all thresholds, with missing values (bin 0) on each side."""
        best_gain = 0.0
        for column in bins:
            for keys in (column[rows], np.where(column[rows] == 0, 1e9, column[rows])):
                order = np.argsort(keys)
                splits = np.flatnonzero(np.diff(keys[order]))
                g, h = np.cumsum(self.gradient[rows][order]), np.cumsum(self.hessian[rows][order])
                smaller_child_sizes = np.minimum(splits + 1, len(rows) - splits - 1)
                splits = splits[smaller_child_sizes >= self.min_samples_leaf]
                splits = splits[np.minimum(h[splits], h[-1] - h[splits]) >= 1.05 * self.min_hessian]
                scores = self.compute_score(g[splits], h[splits]) + self.compute_score(
                    g[-1] - g[splits], h[-1] - h[splits]
                )
                best_gain = max(best_gain, scores.max(initial=0) - self.compute_score(g[-1], h[-1]))
        return best_gain


def assert_optimal_trees(estimator, X, y, weights=None, tolerance=0.01):
    """Check the splits, covers and leaf values of an estimator that has no "auto" parameters.

    Gradient quantization can resolve a near tie either way, so there is no single reference tree.
    Instead, each split's gain must be within the relative `tolerance` of the best possible gain.
    """
    params, model = estimator.get_params(), estimator.model_
    options = {name: params[name] for name in ("max_bins", "categorical_features")}
    binned = Dataset(X, sample_weight=weights, **options)._to_binned_matrix()
    bins = [
        column.astype(float)
        for column, edges in zip(binned.bins, binned.edges, strict=True)
        if edges is not None
    ]
    weights = np.ones(len(y)) if weights is None else weights / min(np.median(weights), 1)
    n_classes = 0 if model.classes is None else len(model.classes)
    raw = np.tile(model.base, (len(X), 1))
    for tree_index in range(len(model.trees)):
        output = tree_index % model.trees_per_round
        if output == 0:
            gradient, hessian = compute_derivatives(raw, y, n_classes)
            if tree_index == 0:
                assert np.abs(weights @ gradient).max() <= 1e-9 * (weights @ np.abs(gradient)).max()
        objective = ReferenceObjective(
            weights * gradient[:, output],
            weights * hessian[:, output],
            params["l1_regularization"],
            params["l2_regularization"],
            params["min_samples_leaf"],
            params["min_child_weight"],
        )
        tree, rows = route_rows(model, tree_index, X)
        _assert_optimal_splits(tree, rows, bins, objective, params, tolerance)
        for node, node_rows in rows.items():
            assert tree.cover[node] == pytest.approx(weights[node_rows].sum(), 1e-6)
            if tree.feature[node] < 0:
                step = params["learning_rate"] * objective.compute_newton_step(node_rows)
                step = np.clip(step, -8, 8) if n_classes else step
                max_abs_gradient = np.abs(gradient[node_rows, output]).max()
                value = get_leaf_values(tree, node, len(model.base))[output]
                assert value == pytest.approx(step, rel=1e-4, abs=1e-5 * max_abs_gradient)
                raw[node_rows, output] += value
    np.testing.assert_array_equal(model.predict_raw(X).reshape(raw.shape), raw)


def _assert_optimal_splits(tree, rows, bins, objective, params, tolerance):
    def compute_tolerance(node):
        # Quantization error scales with the node's sum of squared gradients, not with its gain.
        g, h = objective.gradient[rows[node]], objective.hessian[rows[node]]
        return tolerance * (
            g @ g / (h.sum() + objective.l2) + 0.01 * objective.score_rows(rows[node])
        )

    def compute_min_gain(node, depth):
        if depth == params["max_depth"]:
            return 0.0
        best_gain = objective.find_best_gain(bins, rows[node])
        return best_gain * (1 - tolerance) - compute_tolerance(node)

    depths, min_gain_by_leaf = {0: 0}, {0: compute_min_gain(0, 0)}
    splits = sorted((tree.nodes["left"][i], i) for i in rows if tree.feature[i] >= 0)
    reached_leaf_limit = len(splits) + 1 == params["max_leaf_nodes"]
    for left, node in splits:
        gain = objective.score_rows(rows[left]) + objective.score_rows(rows[left + 1])
        gain -= objective.score_rows(rows[node])
        competing_gain = (
            max(min_gain_by_leaf.values())
            if reached_leaf_limit and params["max_depth"] is None
            else min_gain_by_leaf[node]
        )
        min_split_gain = params["min_split_gain"] * (1 - tolerance)
        assert gain + compute_tolerance(node) >= max(competing_gain, min_split_gain)
        if tree.nodes["bitset_start"][node] < 0:
            stored_gain = get_split_gain(tree, node)
            assert stored_gain == pytest.approx(gain, tolerance, compute_tolerance(node))
        del min_gain_by_leaf[node]
        for child in (left, left + 1):
            assert len(rows[child]) >= objective.min_samples_leaf
            assert objective.hessian[rows[child]].sum() >= 0.95 * objective.min_hessian
            depths[child] = depths[node] + 1
            min_gain_by_leaf[child] = compute_min_gain(child, depths[child])
    assert max(depths.values()) <= (params["max_depth"] or np.inf)
    assert len(min_gain_by_leaf) <= (params["max_leaf_nodes"] or np.inf)
    if not reached_leaf_limit:
        assert max(min_gain_by_leaf.values()) <= params["min_split_gain"] + 1e-12
