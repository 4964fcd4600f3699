"""Sample the rows and features of each bagged estimator.

A bag is a function of the seed and the estimator's index alone. Bags are therefore never stored,
threads can generate them in any order, and a warm start continues the same sequence.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.weights import SampleWeights
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.model import (
    BAG_MAX_EXPECTED_UNIT_DRAWS,
    BOOTSTRAP_MIN_WEIGHT_CAP_RATIO,
    BOOTSTRAP_WEIGHT_CAP_QUANTILE,
    BOOTSTRAP_WEIGHT_CAP_ROW_DIVISOR,
)
from boostcore._training.bagging.params import BaggingParams
from boostcore._training.bagging.row_exclusion import RowExclusion
from boostcore._training.bootstrap import get_default_sample_size
from boostcore._training.kernels.resample import (
    BootstrapSampler,
    derive_child_seed,
    sample_without_replacement,
)
from boostcore._training.seeds import resolve_seed
from boostcore._training.training_data import TrainingData
from boostcore._training.tree_config import resolve_feature_count
from boostcore._typing import BoolArray, FloatArray, IndexArray

# The number of draws must fit a signed 32-bit integer.
_MAX_DRAWS = 2**31 - 1
# The tree learner requires integer weights that sum to less than 2**50.
_MAX_BAG_WEIGHT = 2**49
# The independent random streams of each estimator.
_ROW_STREAM, _FEATURE_STREAM, _ESTIMATOR_STREAM, _REDRAW_STREAM, _EXCLUSION_STREAM = range(5)


@dataclass(frozen=True, kw_only=True, eq=False)
class BagSampler:
    """Generates the bags of the estimators that one call of `fit` adds. Threads can share it.

    With `bootstrap`, a row is drawn with probability proportional to its weight. Without it, rows
    are drawn uniformly and keep their weights.
    """

    seed: int
    estimator_indices: range
    n_rows: int
    n_draws: int  # rows per bag, including repeats
    bootstrap: bool
    n_features: int
    n_sampled_features: int  # features per bag, including repeats
    bootstrap_features: bool
    integer_weights: FloatArray | None  # in multiples of `weight_unit`; None if all are 1
    weight_unit: float
    n_effective_rows: float  # a row of integer weight k counts as k rows
    input_row_indices: NDArray[np.int32]  # index in the X of `fit` of each training row
    exclusion: RowExclusion | None  # None if random sampling leaves every row out often enough

    @classmethod
    def from_params(
        cls,
        params: BaggingParams,
        train: TrainingData[Any],
        unit_ids: IndexArray,
        estimator_indices: range,
    ) -> Self:
        """Resolve and validate the bag sizes. `row_exclusion` defines the units of the rows."""
        n_rows, n_features = len(train.targets), train.X.n_columns or 1
        weights = SampleWeights.from_array(train.weights, n_rows)
        n_draws = _resolve_n_draws(params, weights, n_rows)
        n_sampled_features = resolve_feature_count(
            params.features_per_estimator, n_features, math.floor
        )
        if n_sampled_features > n_features:
            raise ValueError(
                f"max_features is {n_sampled_features}, but X has only {n_features} features."
            )
        integer_weights, unit = (None, 1.0) if weights.values is None else weights.to_integers()
        exclusion = None
        if not params.bootstrap:
            if n_draws < n_rows and np.bincount(unit_ids).max() > 1:
                # A bootstrap sample of this size leaves a row out at most as often.
                n_equivalent_draws = n_draws * n_rows / (n_rows - n_draws)
                n_equivalent_draws = min(n_equivalent_draws, BAG_MAX_EXPECTED_UNIT_DRAWS * n_rows)
                exclusion = RowExclusion.from_weights(None, unit_ids, n_equivalent_draws)
        elif _get_default_n_draws(params, weights) == n_rows:
            # A frequency table, in contrast, is sampled exactly like the rows that it counts.
            exclusion = RowExclusion.from_weights(integer_weights, unit_ids, min(n_draws, n_rows))
        return cls(
            seed=derive_child_seed(0, resolve_seed(params.random_state)),
            estimator_indices=estimator_indices,
            n_rows=n_rows,
            n_draws=n_draws,
            bootstrap=bool(params.bootstrap),
            n_features=n_features,
            n_sampled_features=n_sampled_features,
            bootstrap_features=bool(params.bootstrap_features),
            integer_weights=integer_weights,
            weight_unit=unit,
            n_effective_rows=weights.n_effective_rows,
            input_row_indices=np.asarray(train.input_row_indices),
            exclusion=exclusion,
        )

    def to_state(self) -> dict[str, Any]:
        """Return the pickle state, which holds only built-in types and arrays."""
        return {
            "seed": self.seed,
            "start_index": self.estimator_indices.start,
            "stop_index": self.estimator_indices.stop,
            "n_rows": self.n_rows,
            "n_draws": self.n_draws,
            "bootstrap": self.bootstrap,
            "n_features": self.n_features,
            "n_sampled_features": self.n_sampled_features,
            "bootstrap_features": self.bootstrap_features,
            "integer_weights": self.integer_weights,
            "weight_unit": self.weight_unit,
            "n_effective_rows": self.n_effective_rows,
            "input_row_indices": self.input_row_indices,
            "exclusion": self.exclusion and self.exclusion.to_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`."""
        exclusion = state.get("exclusion")
        return cls(
            seed=state["seed"],
            estimator_indices=range(state["start_index"], state["stop_index"]),
            n_rows=state["n_rows"],
            n_draws=state["n_draws"],
            bootstrap=state["bootstrap"],
            n_features=state["n_features"],
            n_sampled_features=state["n_sampled_features"],
            bootstrap_features=state["bootstrap_features"],
            integer_weights=state["integer_weights"],
            weight_unit=state["weight_unit"],
            n_effective_rows=state["n_effective_rows"],
            input_row_indices=state["input_row_indices"],
            exclusion=None if exclusion is None else RowExclusion.from_state(exclusion),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # For joblib's worker processes: the cached `_row_sampler` is not picklable.
        return self.from_state, (self.to_state(),)

    # Several threads can compute a cached property at once. Their results are equal, and each is
    # complete before it is stored, so no lock is needed.
    @cached_property
    def _row_sampler(self) -> BootstrapSampler:
        sampler = BootstrapSampler(self.n_rows)
        if self.integer_weights is not None:
            sampler.set_weights(np.rint(self.integer_weights / self._weight_per_draw))
        return sampler

    @cached_property
    def _weight_per_draw(self) -> FloatArray | float:
        """The training weight of one draw of each row, or 1.0 if it is 1 for all rows.

        A row of extreme weight would take nearly all draws. Its probability is divided by this
        factor, and each of its draws is multiplied by it.
        """
        weights = self.integer_weights
        if weights is None or self.n_draws > self.n_rows or not self.bootstrap:
            return 1.0
        cap_ratio = max(
            self.n_rows / BOOTSTRAP_WEIGHT_CAP_ROW_DIVISOR, BOOTSTRAP_MIN_WEIGHT_CAP_RATIO
        )
        weight_cap = np.quantile(weights, BOOTSTRAP_WEIGHT_CAP_QUANTILE, method="lower") * cap_ratio
        if weights.max() <= weight_cap:
            return 1.0
        return np.ceil(weights / weight_cap).clip(1, _MAX_BAG_WEIGHT // self.n_draws)

    @property
    def subsamples_rows(self) -> bool:
        """Whether a bag can lack some rows."""
        return self.bootstrap or self.n_draws < self.n_rows

    @property
    def subsamples_features(self) -> bool:
        """Whether a bag can lack some features."""
        return self.bootstrap_features or self.n_sampled_features < self.n_features

    def _derive_seed(self, estimator_index: int, stream: int) -> int:
        return derive_child_seed(derive_child_seed(self.seed, estimator_index), stream)

    def derive_estimator_seed(self, estimator_index: int) -> int:
        """Return the seed for the estimator's own randomness."""
        return self._derive_seed(estimator_index, _ESTIMATOR_STREAM)

    def sample_row_counts(
        self, estimator_index: int, thread_pool: ThreadPool | None = None
    ) -> FloatArray:
        """Return the number of times that each training row occurs in the bag."""
        seed = self._derive_seed(estimator_index, _ROW_STREAM)
        thread_pool = thread_pool or ThreadPool()
        if self.bootstrap:
            counts = self._row_sampler.sample_counts(self.n_draws, seed, thread_pool)
        else:
            counts = sample_without_replacement(self.n_rows, self.n_draws, seed)
        if self.exclusion is None:
            return counts
        exclusion_seed = self._derive_seed(0, _EXCLUSION_STREAM)
        is_allowed = ~self.exclusion.compute_mask(estimator_index, exclusion_seed)
        seed = self._derive_seed(estimator_index, _REDRAW_STREAM)
        return self._replace_excluded_draws(counts, is_allowed, seed, thread_pool)

    def _replace_excluded_draws(
        self, counts: FloatArray, is_allowed: BoolArray, seed: int, thread_pool: ThreadPool
    ) -> FloatArray:
        """Move the draws of the other rows to allowed rows, so that the bag retains its size."""
        allowed_counts = counts * is_allowed
        n_missing = self.n_draws - int(allowed_counts.sum())
        if n_missing in (0, self.n_draws):
            return counts
        if self.bootstrap:
            # Only rows of the bag are drawn again, so all classes lose the same fraction of rows.
            sampler = BootstrapSampler(self.n_rows)
            sampler.set_weights(allowed_counts)
            return allowed_counts + sampler.sample_counts(n_missing, seed, thread_pool)
        rows = np.flatnonzero(is_allowed & (counts == 0))
        if len(rows) < n_missing:
            return counts
        allowed_counts[rows] = sample_without_replacement(len(rows), n_missing, seed)
        return allowed_counts

    def compute_bag_weights(self, row_counts: FloatArray) -> tuple[FloatArray, float]:
        """Return the integer training weights of a bag, and their unit."""
        if not self.bootstrap and self.integer_weights is not None:
            return row_counts * self.integer_weights, self.weight_unit
        if isinstance(self._weight_per_draw, float):
            return row_counts, 1.0
        return row_counts * self._weight_per_draw, 1.0

    def sample_input_rows(self, estimator_index: int) -> NDArray[np.int32]:
        """Return the bag's row indices in the X of `fit`, ascending and with repeats."""
        row_counts = self.sample_row_counts(estimator_index).astype(np.intp)
        return np.sort(np.repeat(self.input_row_indices, row_counts))

    def sample_features(self, estimator_index: int) -> NDArray[np.int32]:
        """Return the bag's feature indices, ascending and with repeats."""
        seed = self._derive_seed(estimator_index, _FEATURE_STREAM)
        if self.bootstrap_features:
            sampler = BootstrapSampler(self.n_features)
            counts = sampler.sample_counts(self.n_sampled_features, seed, ThreadPool())
        else:
            counts = sample_without_replacement(self.n_features, self.n_sampled_features, seed)
        return np.repeat(np.arange(self.n_features, dtype=np.int32), counts.astype(np.intp))


def _get_default_n_draws(params: BaggingParams, weights: SampleWeights) -> int:
    # `get_default_sample_size` may treat the weights as row counts, which class weights are not.
    may_be_counts = params.bootstrap and not params.class_weight
    return get_default_sample_size(weights) if may_be_counts else int(weights.n_rows)


def _resolve_n_draws(params: BaggingParams, weights: SampleWeights, n_rows: int) -> int:
    n_draws = _get_default_n_draws(params, weights)
    if isinstance(params.max_samples, Integral):
        n_draws = int(params.max_samples)
    elif params.max_samples is not None:
        n_draws = int(max(params.max_samples * n_draws, 1))
    max_draws = _MAX_DRAWS if params.bootstrap else n_rows
    if n_draws > max_draws:
        raise ValueError(
            f"max_samples={params.max_samples!r} requires {n_draws:,} rows, but the maximum with "
            f"bootstrap={params.bootstrap} is {max_draws:,}."
        )
    return n_draws
