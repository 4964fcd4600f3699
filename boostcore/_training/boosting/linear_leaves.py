"""The training side of `linear_leaves=True`: raw feature values, and the terms of each round.

`attach_raw_values` adds the raw values of the numeric features to the binned sets of a fit. After
each round, `LinearLeafLearner` lets `LinearLeafFitter` add terms to the round's trees.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._data.binning.raw_values import RawValues
from boostcore._data.derived.feature_selection import FeatureSelection
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.inputs.weights import SampleWeights, quantize_weights
from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.table_source import TableSource
from boostcore._kernels.selection import compute_weighted_quantile
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._model.linear_terms import TERM_DTYPE, LinearTerms
from boostcore._model.tree_arrays import TreeArrays
from boostcore._thresholds import linear_leaves as thresholds
from boostcore._training.boosting.params import BoostingParams
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.training_data import BinnedData
from boostcore._tree.gradient.linear_leaves import LinearLeafFitter
from boostcore._tree.growth.config import GradientTreeConfig
from boostcore._tree.histogram.tree_buffer import TreeBuffer
from boostcore._typing import FloatArray, IndexArray


def needs_raw_values(params: BoostingParams, all_inputs: list[FitInputs]) -> bool:
    """Return whether the fit may use linear leaves, given its training and validation inputs.

    Raise ValueError if `linear_leaves` is True, but the loss or the type of X rules them out.
    """
    conflict = _find_conflict(params, [inputs.X for inputs in all_inputs])
    if params.linear_leaves == "auto":
        return conflict is None and params.preset == "best"
    if params.linear_leaves and conflict is not None:
        raise ValueError(f"linear_leaves=True does not support {conflict}.")
    return bool(params.linear_leaves)


def supports_linear_leaves(train: BinnedData) -> bool:
    """Return whether linear leaves can be fitted to `train`, from `prepare_boosting_problem`."""
    return train.X.raw_values is not None


def attach_raw_values(
    train: BinnedData,
    validation_sets: Mapping[str, BinnedData],
    inputs: FitInputs,
    validation_inputs: Mapping[str, FitInputs],
) -> tuple[BinnedData, dict[str, BinnedData]]:
    """Return the sets with `X.raw_values`, unless no feature can have a term.

    The sets must have `input_row_indices`.
    """
    features = np.flatnonzero([_is_candidate(train.X, i) for i in range(train.X.n_columns)])
    values, rows = _read_values(train, inputs, features), np.asarray(train.input_row_indices)
    weights = quantize_weights(train.weights, train.context)
    bounds = np.array([_find_bounds(column[rows], weights) for column in values]).reshape(-1, 2)
    with np.errstate(over="ignore"):
        widths = bounds[:, 1] - bounds[:, 0]
    is_usable = (widths > thresholds.MIN_RANGE) & (widths < 1 / thresholds.MIN_RANGE)
    if not is_usable.any():
        return train, dict(validation_sets)
    if not is_usable.all():
        features, bounds, values = features[is_usable], bounds[is_usable], values[is_usable]

    def attach_values(data: BinnedData, set_values: FloatArray) -> BinnedData:
        raw_values = RawValues(
            features=features.astype(np.int32),
            bounds=bounds,
            values=set_values,
            rows=np.asarray(data.input_row_indices),
        )
        return replace(data, X=replace(data.X, raw_values=raw_values))

    return attach_values(train, values), {
        name: attach_values(data, _read_values(data, validation_inputs[name], features))
        for name, data in validation_sets.items()
    }


class LinearLeafLearner:
    """Fits and stores the linear terms of the trees that are grown on the rows `X`."""

    def __init__(
        self,
        X: BinnedMatrix,
        scores: ScoreUpdater,
        weights: SampleWeights,
        config: GradientTreeConfig,
    ) -> None:
        self._fitter = LinearLeafFitter(
            scores, X.to_binned_columns(), _get_raw_values(X), weights, config
        )
        self._validation_sets: list[tuple[FloatArray, BinnedColumns, FloatArray]] = []
        self._count_bytes, self._term_bytes = bytearray(), bytearray()

    def add_validation_set(self, X: BinnedMatrix, scores: ScoreUpdater) -> None:
        """Let `fit_round` also update the raw `scores` of the rows `X`."""
        raw_values = _get_raw_values(X).to_array()
        self._validation_sets.append((scores.raw_scores, X.to_binned_columns(), raw_values))

    def fit_round(self, trees: list[TreeBuffer], learning_rate: float) -> None:
        """Fit the terms of one tree per output, and add them to the raw scores of all sets.

        Call it after the leaf values are added, and before the gradients are updated.
        """
        for output, tree in enumerate(trees):
            count_bytes, term_bytes = self._fitter.fit_tree(tree, output, learning_rate)
            self._count_bytes += count_bytes
            self._term_bytes += term_bytes
            for scores, columns, raw_values in self._validation_sets:
                self._fitter.add_last_tree(scores[output], columns, raw_values)

    def add_terms(self, trees: TreeArrays, score_unit: float) -> TreeArrays:
        """Return the first trees of the fit with their terms, in the unit of the target."""
        counts = np.frombuffer(self._count_bytes, np.uint8, len(trees.value))
        terms = np.frombuffer(self._term_bytes, TERM_DTYPE, int(counts.sum())).copy()
        terms["slope"] *= score_unit
        return replace(trees, linear_terms=LinearTerms.from_counts(counts, terms))


def _get_raw_values(X: BinnedMatrix) -> RawValues:
    assert X.raw_values is not None
    return X.raw_values


def _find_conflict(params: BoostingParams, tables: list[Any]) -> str | None:
    """Return the reason why linear leaves are unsupported, as the object of a sentence."""
    if params.loss.loss in ("absolute_error", "quantile"):
        return f"loss={params.loss.loss!r}, which has no hessian to scale the slopes"
    if any(isinstance(X, BaseDataset) for X in tables):
        return "a Dataset as X or X_val, because it stores only bins. Pass the raw table"
    if any(isinstance(X, TableSource) for X in tables):
        return "distributed training, whose workers retain only bins"
    return None


def _is_candidate(X: BinnedMatrix, feature: int) -> bool:
    """Return whether a feature is numeric, has several values, and is not almost always 0."""
    edges, bins = X.edges[feature], X.bins[feature]
    if edges is None or len(edges) < thresholds.MIN_BIN_EDGES:
        return False
    if bins is None:
        assert X.sparse_bins is not None
        indptr = X.sparse_bins.entries.indptr
        n_nonzero = indptr[feature + 1] - indptr[feature]
    else:
        n_nonzero = np.count_nonzero(bins != int(edges.searchsorted(0)) + 1)
    return bool(n_nonzero >= thresholds.MIN_NONZERO_FRACTION * X.n_rows)


def _read_values(data: BinnedData, inputs: FitInputs, features: IndexArray) -> FloatArray:
    """Return the encoded values of `features`, with shape (n_features, n_input_rows)."""
    return FeatureSelection(data.X.schema, (), features.tolist()).read_values(adapt_input(inputs.X))


def _find_bounds(values: FloatArray, integer_weights: FloatArray | None) -> tuple[float, float]:
    """Return the range of the finite `values`, without those far outside their central range."""
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return 0.0, 0.0
    values = values[is_finite]
    weights = None if integer_weights is None else integer_weights[is_finite]
    low = compute_weighted_quantile(values, weights, thresholds.TAIL_QUANTILE)
    high = compute_weighted_quantile(values, weights, 1 - thresholds.TAIL_QUANTILE)
    margin = thresholds.OUTLIER_RANGES * (high - low)
    return max(low - margin, float(values.min())), min(high + margin, float(values.max()))
