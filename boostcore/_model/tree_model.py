"""A trained tree ensemble and its prediction methods.

Each prediction first tries `SmallBatchPredictor`, and for any other input falls back to
`Predictor`. Both return raw scores, which `OutputTransform` converts to the result.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from boostcore._data.derived.derived_feature import (
    DerivedFeature,
    divide_among_columns,
    extend_schema,
)
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.adapt_input import extract_single_row
from boostcore._data.inputs.targets import check_offset
from boostcore._model.kernels.weighted_median import RunningMedians
from boostcore._model.output_transform import OutputTransform
from boostcore._model.predictor import MedianTables, Predictor, RowBatch
from boostcore._model.small_batch import SmallBatchPredictor
from boostcore._model.tree_arrays import TreeArrays
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._typing import FloatArray

type Combining = Literal["sum", "mean", "median"]
type RoundRange = range | tuple[int, int] | None

# Tree weights are scaled to integers that total about 2**51, which float64 adds exactly.
_MEDIAN_WEIGHT_BITS = 51
# An impurity tree stores a gain of zero as `get_zero_gain_sentinel()`, far below this value.
_MIN_NONZERO_GAIN = 1e-280


class ModelFields(TypedDict):
    """The constructor arguments of `TreeModel`, as the file readers return them."""

    schema: Schema
    trees: TreeArrays
    trees_per_round: int
    base: tuple[float, ...]
    link: str
    classes: NDArray[Any] | None
    history: NotRequired[dict[str, FloatArray]]
    combining: NotRequired[Combining]
    tree_weights: NotRequired[FloatArray | None]
    n_initial_trees: NotRequired[int]
    derived_features: NotRequired[tuple[DerivedFeature, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class TreeModel:
    """The data and prediction methods of `boostcore.Model`, which documents the fields.

    It is a separate class so that the packages below `boostcore.model` (files, export and SHAP)
    can take a model without an import cycle.

    Threads may share a model. Each cached property is derived from the immutable fields and is
    complete before it is stored, so a race on first use only builds an equal object twice.
    """

    schema: Schema
    trees: TreeArrays
    trees_per_round: int
    base: tuple[float, ...]
    link: str
    classes: NDArray[Any] | None = None
    history: dict[str, FloatArray] = field(default_factory=dict)
    combining: Combining = "sum"
    tree_weights: FloatArray | None = None
    n_initial_trees: int = 0
    derived_features: tuple[DerivedFeature, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.classes, self.tree_weights, *self.history.values()):
            if array is not None:
                array.flags.writeable = False

    def __repr__(self) -> str:
        n_features = len(self.schema.features)
        return f"Model({self.n_rounds} rounds, {n_features} features, link={self.link!r})"

    @property
    def n_rounds(self) -> int:
        """Number of boosting rounds, or of trees in a forest."""
        return (len(self.trees) - self.n_initial_trees) // self.trees_per_round

    @property
    def target_name(self) -> Hashable | None:
        """Name of the training target, or None if it had no name."""
        return self.schema.target_name

    @cached_property
    def tree_schema(self) -> Schema:
        """The features that trees split on, in an internal format: columns, then derived ones."""
        return extend_schema(self.schema, self.derived_features)

    def predict_raw(
        self, X: Any, *, offset: Any = None, rounds: RoundRange = None, n_jobs: int | None = None
    ) -> FloatArray:
        """Predict raw scores, before the inverse link function.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, dict or Dataset
            Rows to predict. Named columns are matched by name if the training data had names.
            A dict of scalars is one row.
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), default=None
            Values to add to the raw scores. Only for a model that sums its trees.
        rounds : range or (start, stop), default=None
            Rounds to use; None means all. `base` is included only if the range starts at 0.
        n_jobs : int, default=None
            Maximum number of threads. None and -1 mean all usable cores.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) with several outputs
            The raw scores.
        """
        return self._predict_scores(X, offset, rounds, n_jobs, np.asarray)

    def predict(
        self, X: Any, *, offset: Any = None, rounds: RoundRange = None, n_jobs: int | None = None
    ) -> NDArray[Any]:
        """Predict target values or, for a classifier, the most probable labels.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, dict or Dataset
            Rows to predict. Named columns are matched by name if the training data had names.
            A dict of scalars is one row.
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), default=None
            Values to add to the raw scores. Only for a model that sums its trees.
        rounds : range or (start, stop), default=None
            Rounds to use; None means all. `base` is included only if the range starts at 0.
        n_jobs : int, default=None
            Maximum number of threads. None and -1 mean all usable cores.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) for a regressor with several outputs
            The predicted values or labels.
        """
        if offset is None and rounds is None and (predict_directly := self._direct_predict_method):
            predictions = predict_directly(X)
            if predictions is not None:
                return predictions
        transform = self._output_transform.to_predictions
        return self._predict_scores(X, offset, rounds, n_jobs, transform)

    def predict_proba(
        self, X: Any, *, offset: Any = None, rounds: RoundRange = None, n_jobs: int | None = None
    ) -> FloatArray:
        """Predict class probabilities.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, dict or Dataset
            Rows to predict. Named columns are matched by name if the training data had names.
            A dict of scalars is one row.
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), default=None
            Values to add to the raw scores. Only for a model that sums its trees.
        rounds : range or (start, stop), default=None
            Rounds to use; None means all. `base` is included only if the range starts at 0.
        n_jobs : int, default=None
            Maximum number of threads. None and -1 mean all usable cores.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes`.

        Raises
        ------
        TypeError
            If the model does not predict probabilities.
        """
        transform = self._output_transform.to_probabilities
        return self._predict_scores(X, offset, rounds, n_jobs, transform)

    def apply(
        self, X: Any, *, rounds: RoundRange = None, n_jobs: int | None = None
    ) -> NDArray[np.int32]:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, dict or Dataset
            Rows to route, as for `predict`.
        rounds : range or (start, stop), default=None
            Rounds whose trees are used; None means all.
        n_jobs : int, default=None
            Maximum number of threads. None and -1 mean all usable cores.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Node index of each leaf within its tree, as in the "node" column of `to_frame`.
        """
        tree_range, predictor = self._get_tree_range(rounds), self._predictor

        def find_leaves(batch: RowBatch, thread_pool: ThreadPool) -> NDArray[np.int32]:
            leaves = np.empty((batch.n_rows, len(tree_range)), np.int32)
            predictor.predict_batch(batch, tree_range, leaves, thread_pool)
            return leaves

        row_cost = predictor.estimate_row_cost(tree_range)
        return predictor.map_batches(X, find_leaves, len(tree_range), row_cost, n_jobs)

    def staged_raw(
        self, X: Any, *, offset: Any = None, n_jobs: int | None = None
    ) -> Iterator[FloatArray]:
        """Yield the raw scores after each round.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, dict or Dataset
            Rows to predict, as for `predict`. The bins of all rows are held in memory.
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), default=None
            Values to add to the raw scores. Only for a model that sums its trees.
        n_jobs : int, default=None
            Maximum number of threads. None and -1 mean all usable cores.

        Yields
        ------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) with several outputs
            The result of `predict_raw` for the first round, the first two rounds, and so on.
        """
        columns = self._predictor.bin_input(X, n_jobs)
        scores = np.full((columns.n_rows, len(self.base)), self.base)
        if offset is not None:
            scores += self._check_offset(offset, len(scores))
        median_tables = self._median_tables
        medians = RunningMedians(0 if median_tables is None else len(scores))
        for round_index in range(self.n_rounds):
            tree_range = self._get_tree_range((round_index, round_index + 1))
            self._predictor.add_tree_values(columns, tree_range, scores, n_jobs)
            if median_tables is None:
                divisor = round_index + 1 if self.combining == "mean" else 1
                yield _squeeze_outputs(scores / divisor)
            else:
                yield medians.add_predictions(scores, median_tables.tree_weights[round_index])
                scores[:] = 0

    def importances(self, kind: str = "gain") -> FloatArray:
        """Return the importance of each feature.

        Parameters
        ----------
        kind : {"gain", "splits", "mean_depth"}, default="gain"
            "gain" and "splits" give the feature's fraction of the total gain, and of the number
            of splits. "mean_depth" gives the depth of its first split in each tree, averaged with
            each tree's total gain as the weight, so lower means more important. A tree without
            the feature counts with the depth of the model's deepest leaf. A feature that no tree
            uses is NaN, which `argsort` ranks last. A derived feature's gain and splits are
            divided among its columns, and its depth counts for each of them.

        Returns
        -------
        ndarray of shape (n_features,)
            The importances, in the order of the training columns.

        Raises
        ------
        ValueError
            If `kind` is unknown.
        """
        if kind not in ("gain", "splits", "mean_depth"):
            raise ValueError(f"kind must be 'gain', 'splits' or 'mean_depth', not {kind!r}.")
        if kind == "mean_depth":
            return _compute_mean_minimal_depths(self.trees, self.derived_features)
        n_features = len(self.trees.bin_edges)
        features = self.trees.feature[self.trees.feature >= 0]
        totals = np.bincount(features, self.trees.gain if kind == "gain" else None, n_features)
        nonzero_totals = np.where(totals > _MIN_NONZERO_GAIN, totals, 0.0)
        column_totals = divide_among_columns(nonzero_totals, self.derived_features)
        return column_totals / (column_totals.sum() or 1.0)

    @cached_property
    def _output_transform(self) -> OutputTransform:
        return OutputTransform(self.link, self.classes)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.schema, self.trees, len(self.base), self.derived_features)

    @cached_property
    def _small_batch_predictor(self) -> SmallBatchPredictor | None:
        if self.combining == "median":
            return None
        divisor = self._get_divisor(range(len(self.trees)))
        return self._predictor.create_small_batch_predictor(self.base, divisor, self.classes)

    @cached_property
    def _direct_predict_method(self) -> Callable[[Any], NDArray[Any] | None] | None:
        """The compiled method that returns the final result of `predict`, if there is one.

        Calling it directly saves a few Python calls, which are significant for a single row.
        """
        predictor = self._small_batch_predictor
        if predictor is None or (self.classes is None and self.link != "identity"):
            return None
        return predictor.predict_scores if self.classes is None else predictor.predict_labels

    @cached_property
    def _median_tables(self) -> MedianTables | None:
        if self.tree_weights is None:
            return None
        exponent = np.frexp(self.tree_weights.max(initial=0) * len(self.tree_weights))[1]
        integer_weights = np.ceil(np.ldexp(self.tree_weights, _MEDIAN_WEIGHT_BITS - exponent))
        return MedianTables(integer_weights, np.sort(self.trees.value))

    def _require_additive(self, operation: str) -> None:
        """Raise ValueError, naming `operation`, unless the model sums or averages its trees."""
        if self.combining == "median":
            raise ValueError(
                f"{operation} requires a sum or mean of trees, but this model takes their "
                "weighted median, as AdaBoostRegressor does."
            )

    def _require_exportable(self, format_name: str) -> None:
        """Raise ValueError, naming `format_name`, unless the model adds trees of plain splits."""
        self._require_additive("Export")
        if self.derived_features:
            raise ValueError(
                f"{format_name} export supports only splits on single columns, but this model "
                f"has derived features, such as {self.tree_schema.features[-1].name!r}. Train "
                "with preset='auto' to export."
            )

    def _get_divisor(self, tree_range: range) -> int:
        """Return the divisor of the trees' sum: their number of rounds for a mean, else 1."""
        return max(len(tree_range) // self.trees_per_round, 1) if self.combining == "mean" else 1

    def _get_tree_range(self, rounds: RoundRange) -> range:
        """Return the tree indices of `rounds`. Round 0 includes the initial trees."""
        if rounds is None:
            return range(len(self.trees))
        round_range = range(*rounds) if isinstance(rounds, tuple) else rounds
        if not (
            isinstance(round_range, range)
            and round_range.step == 1
            and 0 <= round_range.start <= round_range.stop <= self.n_rounds
        ):
            raise ValueError(f"rounds must be a range within 0 to {self.n_rounds}, not {rounds!r}.")
        first_tree = self.n_initial_trees + round_range.start * self.trees_per_round
        stop_tree = self.n_initial_trees + round_range.stop * self.trees_per_round
        return range(first_tree if round_range.start else 0, stop_tree)

    def _check_offset(self, offset: Any, n_rows: int) -> FloatArray:
        if self.combining != "sum" or self.link == "shares":
            raise ValueError("An offset needs a model whose raw scores are a sum of trees.")
        return check_offset(offset, (n_rows, len(self.base)))

    def _predict_scores(
        self,
        X: Any,
        offset: Any,
        rounds: RoundRange,
        n_jobs: int | None,
        transform: Callable[[FloatArray], NDArray[Any]],
    ) -> NDArray[Any]:
        """Return `transform` of the raw scores, by the small-batch path if it accepts `X`."""
        if offset is None and rounds is None and (predictor := self._small_batch_predictor):
            scores = predictor.predict_scores(X)
            if scores is None and (row := extract_single_row(X)) is not None:
                scores = predictor.predict_scores(row)
            if scores is not None:
                return transform(scores)
        return self._predict_in_batches(X, offset, self._get_tree_range(rounds), n_jobs, transform)

    def _predict_in_batches(
        self,
        X: Any,
        offset: Any,
        tree_range: range,
        n_jobs: int | None,
        transform: Callable[[FloatArray], NDArray[Any]],
    ) -> NDArray[Any]:
        """Apply `transform` per batch, so that the raw scores of all rows never exist at once."""
        predictor, n_outputs = self._predictor, len(self.base)
        initial_scores = self.base if tree_range.start == 0 else 0.0
        if (median_tables := self._median_tables) is not None:
            tree_weights = median_tables.tree_weights[tree_range.start : tree_range.stop]
            median_tables = MedianTables(tree_weights, median_tables.sorted_leaf_values)

        def predict_batch(batch: RowBatch, thread_pool: ThreadPool) -> NDArray[Any]:
            nonlocal offset
            scores = np.full((batch.n_rows, n_outputs), initial_scores)
            if offset is not None:
                if batch.input_rows.start == 0:  # the row count is unknown before the first batch
                    offset = self._check_offset(offset, batch.n_input_rows)
                scores += offset[batch.input_rows]
            predictor.predict_batch(batch, tree_range, scores, thread_pool, median_tables)
            if self.combining == "mean":
                scores /= self._get_divisor(tree_range)
            return transform(_squeeze_outputs(scores))

        elements_per_row = 2 * n_outputs  # the raw scores and their transform
        row_cost = predictor.estimate_row_cost(tree_range)
        return predictor.map_batches(X, predict_batch, elements_per_row, row_cost, n_jobs)


def _compute_mean_minimal_depths(
    trees: TreeArrays, derived_features: tuple[DerivedFeature, ...]
) -> FloatArray:
    """Implement `importances("mean_depth")`."""
    is_split, depths = trees.feature >= 0, trees.compute_depths()
    max_depth = int(depths.max(initial=0))
    tree_indices = np.repeat(np.arange(len(trees)), trees.n_nodes)[is_split]
    # The late trees of a boosted model have little gain, and split mostly on noise.
    tree_weights = np.bincount(tree_indices, trees.gain.clip(0), len(trees))
    if not _MIN_NONZERO_GAIN < tree_weights.sum() < np.inf:
        tree_weights = np.ones(len(trees))
    # Sorted by tree, feature and depth, the first split of each (tree, feature) is the shallowest.
    n_features = len(trees.bin_edges) - len(derived_features)
    features = trees.feature[is_split].astype(np.int64)
    column_0_keys = tree_indices * n_features * max_depth + depths[is_split]
    keys = [(column_0_keys + features * max_depth)[features < n_features]]
    for index, feature in enumerate(derived_features, n_features):
        feature_keys = column_0_keys[features == index]
        keys += [feature_keys + column * max_depth for column in feature.column_shares]
    pairs, sorted_depths = np.divmod(np.sort(np.concatenate(keys)), max_depth)
    is_first = np.diff(pairs, prepend=-1) > 0
    tree_indices, features = np.divmod(pairs[is_first], n_features)
    heights = (max_depth - sorted_depths[is_first]) * tree_weights[tree_indices]
    mean_heights = np.bincount(features, heights, n_features) / (tree_weights.sum() or 1.0)
    is_used = np.bincount(features, minlength=n_features) > 0
    return np.where(is_used, np.maximum(max_depth - mean_heights, 0.0), np.nan)


def _squeeze_outputs(scores: FloatArray) -> FloatArray:
    return scores[:, 0] if scores.shape[1] == 1 else scores
