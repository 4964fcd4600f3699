"""Fit the weak learner of each AdaBoost round: a boostcore tree, or an external estimator.

Both present their predictions as a `TreeBuffer` and a leaf index per row, so the rest of the
round has one implementation. For an external estimator that is a *leaf table*: a `TreeBuffer`
without splits, whose leaves hold the predictions.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.inputs.targets import convert_to_floats, encode_labels
from boostcore._data.inputs.weights import SampleWeights, quantize_weights
from boostcore._data.sources.raw_input import RawInput
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._training.adaboost.leaf_assignments import LeafAssignments
from boostcore._training.adaboost.sample_weights import BoostingWeights
from boostcore._training.external.base_estimators import clone_with_seed
from boostcore._training.kernels.resample import BootstrapSampler, derive_child_seed
from boostcore._training.leaf_transforms import build_leaf_table
from boostcore._training.single_tree import prepare_impurity_data
from boostcore._training.training_data import TrainingData, compute_class_weights
from boostcore._training.tree_collector import TreeCollector
from boostcore._training.tree_params import TreeParams
from boostcore._tree.histogram.tree_buffer import TreeBuffer
from boostcore._tree.impurity.learner import ImpurityTreeLearner
from boostcore._typing import FloatArray, IndexArray


class WeightedBootstrap:
    """Draws `n_draws` rows with replacement, with probabilities that change in every round."""

    def __init__(self, n_rows: int, n_draws: int, thread_pool: ThreadPool) -> None:
        self.n_draws = n_draws
        self._sampler = BootstrapSampler(n_rows)
        self._thread_pool = thread_pool

    def sample_counts(self, integer_weights: FloatArray, seed: int) -> FloatArray:
        """Return the number of times that each row is drawn."""
        self._sampler.set_weights(integer_weights)
        sample_seed = derive_child_seed(seed, 0)
        return self._sampler.sample_counts(self.n_draws, sample_seed, self._thread_pool)


class WeakLearner(Protocol):
    """Fits one estimator per round, the *current* estimator, and collects the accepted ones."""

    def fit_estimator(self, weights: BoostingWeights, seed: int) -> None:
        """Replace the current estimator with one that is fitted to `weights`."""

    def predict_leaves(self, X: Any, assignments: LeafAssignments) -> TreeBuffer:
        """Store the current estimator's leaf of each row in `assignments`, and return its tree."""

    def accept_estimator(self) -> None:
        """Append the current estimator to the ensemble."""


class TreeWeakLearner:
    """Grows boostcore trees on the binned training data, and appends them to `collector`.

    `predict_leaves` returns the same `TreeBuffer` for all rows, so its leaves are rewritten once.
    """

    def __init__(
        self,
        params: TreeParams,
        train: TrainingData[BinnedMatrix],
        initial_weights: SampleWeights,
        classes: NDArray[Any] | None,
        bootstrap: WeightedBootstrap | None,
        thread_pool: ThreadPool,
    ) -> None:
        data, config = prepare_impurity_data(
            params, train, classes, initial_weights.n_effective_rows, thread_pool
        )
        self._tree_learner = ImpurityTreeLearner(data, config, thread_pool)
        self._bootstrap = bootstrap
        class_weights = compute_class_weights(
            params.class_weight, classes, train.targets, train.weights
        )
        self._row_class_weights = None if class_weights is None else class_weights[train.targets]
        self.collector = TreeCollector(train.X.edges)

    def fit_estimator(self, weights: BoostingWeights, seed: int) -> None:
        tree_weights, total_weight = weights.integer_weights, weights.total
        if self._row_class_weights is not None:
            tree_weights = quantize_weights(tree_weights * self._row_class_weights)
            total_weight = tree_weights.sum()
        if self._bootstrap:
            tree_weights = self._bootstrap.sample_counts(tree_weights, seed)
            total_weight = self._bootstrap.n_draws
        # Passing `total_weight` saves a pass, but requires that no weight is zero. The weight
        # unit makes the covers fractions of 1, as `set_log_odds_leaves` requires.
        precomputed_total = total_weight if tree_weights is weights.integer_weights else 0
        self._tree = self._tree_learner.grow_tree(
            tree_weights, 1 / total_weight, seed, total_weight=precomputed_total
        )

    def predict_leaves(self, X: BinnedMatrix, assignments: LeafAssignments) -> TreeBuffer:
        assignments.assign_leaves(self._tree)
        return self._tree

    def accept_estimator(self) -> None:
        self.collector.add_tree(self._tree.export_arrays())


class ExternalWeakLearner:
    """Fits clones of `base_estimator` on the raw input, and appends them to `estimators`.

    The weights that a clone receives have the same sum as the initial weights, not a sum of 1, so
    its regularization has the same strength as in an ordinary fit.
    """

    def __init__(
        self,
        base_estimator: Any,
        train: TrainingData[RawInput],
        initial_weights: SampleWeights,
        classes: NDArray[Any] | None,
        bootstrap: WeightedBootstrap | None,
        *,
        uses_probabilities: bool,
    ) -> None:
        if uses_probabilities and not hasattr(base_estimator, "predict_proba"):
            raise TypeError(
                f"algorithm='real' requires probabilities, but {type(base_estimator).__name__} "
                "has no predict_proba. Use algorithm='discrete'."
            )
        self._base_estimator = base_estimator
        self._train = train
        self._classes = classes
        self._bootstrap = bootstrap
        self._uses_probabilities = uses_probabilities
        self._y = train.targets if classes is None else classes[train.targets]
        self._initial_total = initial_weights.total * initial_weights.unit
        self.estimators: list[Any] = []

    def fit_estimator(self, weights: BoostingWeights, seed: int) -> None:
        self._estimator = clone_with_seed(self._base_estimator, seed)
        if self._bootstrap is None:
            sample_weight = weights.integer_weights * (self._initial_total / weights.total)
            self._estimator.fit(self._train.X.data, self._y, sample_weight=sample_weight)
            return
        counts = self._bootstrap.sample_counts(weights.integer_weights, seed).astype(np.intp)
        if self._classes is not None:
            _add_missing_classes(counts, self._train.targets, weights.integer_weights)
        rows = np.repeat(np.arange(len(counts)), counts)
        self._estimator.fit(self._train.X.take_rows(rows).data, self._y[rows])

    def predict_leaves(self, X: RawInput, assignments: LeafAssignments) -> TreeBuffer:
        return predict_as_tree(
            self._estimator, X.data, self._classes, self._uses_probabilities, assignments
        )

    def accept_estimator(self) -> None:
        self.estimators.append(self._estimator)


def _add_missing_classes(
    counts: IndexArray, class_indices: NDArray[Any], weights: FloatArray
) -> None:
    """Add the row of maximum weight of each class that the sample `counts` lacks, in place."""
    for class_index in np.flatnonzero(np.bincount(class_indices, counts) == 0):
        counts[np.argmax(np.where(class_indices == class_index, weights, -1))] = 1


def predict_as_tree(
    estimator: Any,
    X: Any,
    classes: NDArray[Any] | None,
    uses_probabilities: bool,
    assignments: LeafAssignments,
) -> TreeBuffer:
    """Return an external estimator's predictions as a leaf table, and update `assignments`.

    Predicted labels have one leaf per class. Probabilities and values have one leaf per row.
    """
    description = f"The prediction of {type(estimator).__name__}"
    leaf_indices: NDArray[Any]
    if classes is not None and not uses_probabilities:
        leaf_values = np.eye(len(classes))
        leaf_indices = encode_labels(np.ravel(estimator.predict(X)), classes, description)
    else:
        predict = estimator.predict_proba if uses_probabilities else estimator.predict
        predictions = np.asarray(predict(X))
        leaf_values = convert_to_floats(predictions, description).reshape(len(predictions), -1)
        leaf_indices = np.arange(len(leaf_values))
        if uses_probabilities:
            # An unused leaf of probability 1 makes alpha, the largest score difference in any
            # leaf, independent of the rows in X.
            leaf_values = np.vstack([leaf_values.clip(0, 1), np.eye(1, leaf_values.shape[1])])
    tree = build_leaf_table(leaf_values)
    assignments.assign_leaves(tree, leaf_indices)
    return tree
