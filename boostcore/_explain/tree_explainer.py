"""The implementation of `Model.shap_values` and `Model.expected_value`.

The SHAP values are path-dependent: where a feature is left out, a split on it averages its two
children by their covers (training weights), so no background data is needed. The kernel evaluates
one integral per leaf and feature; this module selects each tree's quadrature rule for it.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from boostcore._data.derived.derived_feature import divide_among_columns
from boostcore._explain.kernels.tree_shap import ShapKernel
from boostcore._explain.path_statistics import compute_path_statistics
from boostcore._model.predictor import RowBatch
from boostcore._model.tree_arrays import NODE_COLUMN
from boostcore._model.tree_model import TreeModel
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray

# For paths with up to n distinct features, n / 2 Gauss-Legendre points are exact. This factor
# times sqrt(n), which is smaller from n = 42 on, keeps the error below 1e-17.
_POINTS_PER_SQRT_FEATURE = 3.2

# Returns the points and weights of the rule of a given size, on the interval [-1, 1].
_get_gauss_legendre_rule = cache(leggauss)


class TreeExplainer:
    """Computes SHAP values of one model. Read-only after construction, so threads may share it."""

    def __init__(self, model: TreeModel) -> None:
        model._require_additive("SHAP")
        self._model = model
        self._ensemble = model._predictor.ensemble_view
        self._max_depth = int(model.trees.compute_depths().max(initial=0))
        _, n_path_features = compute_path_statistics(
            self._ensemble, 0, len(model.trees), self._max_depth
        )
        rule_sizes = np.ceil(
            np.minimum(n_path_features / 2, _POINTS_PER_SQRT_FEATURE * np.sqrt(n_path_features))
        ).astype(np.int32)
        # Store each distinct rule once. A tree without splits has size 0, and its rule is unused.
        distinct_sizes, rule_indices = np.unique(np.maximum(rule_sizes, 1), return_inverse=True)
        rules = map(_get_gauss_legendre_rule, distinct_sizes.tolist())
        points, weights = np.hstack([np.empty((2, 0)), *rules])
        rule_starts = (distinct_sizes.cumsum() - distinct_sizes)[rule_indices].astype(np.int32)
        # The kernel integrates over [0, 1].
        self._kernel = ShapKernel(
            self._ensemble, self._max_depth, rule_sizes, rule_starts, (points + 1) / 2, weights / 2
        )

    def compute_expected_value(self, tree_range: range) -> FloatArray | float:
        """Return the cover-weighted mean raw score of each output; a float if there is one."""
        means, _ = compute_path_statistics(
            self._ensemble, tree_range.start, tree_range.stop, self._max_depth
        )
        base = self._model.base if tree_range.start == 0 else 0
        means = (means + base) / self._model._get_divisor(tree_range)
        return float(means[0]) if len(means) == 1 else means

    def compute_shap_values(
        self, X: Any, tree_range: range, n_jobs: int | None, verbose: int | str
    ) -> FloatArray:
        """Return an array of shape (n_rows, n_features), or (n_rows, n_features, n_outputs)."""
        model = self._model
        n_features, n_outputs = len(model.tree_schema.features), len(model.base)

        def explain_batch(batch: RowBatch, thread_pool: ThreadPool) -> FloatArray:
            values = np.zeros((batch.n_rows, n_features, n_outputs))
            self._kernel.add_shap_values(
                batch.source, batch.first_source_row, tree_range, values, thread_pool
            )
            values = divide_among_columns(values, model.derived_features, axis=1)
            if model.combining == "mean":
                values /= model._get_divisor(tree_range)
            return values[:, :, 0] if n_outputs == 1 else values

        # The kernel visits every node for every row, in about a nanosecond.
        node_offsets = model.trees.offsets[:, NODE_COLUMN]
        row_cost = int(node_offsets[tree_range.stop] - node_offsets[tree_range.start])
        return model._predictor.map_batches(
            X, explain_batch, n_features * n_outputs, row_cost, n_jobs, verbose
        )
