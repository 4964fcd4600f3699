"""The parameters of a decision tree, and their conversion to the tree learner's configuration.

Single trees, forests, bagging and AdaBoost all describe their trees with `TreeParams`.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from boostcore._data.config import BinningConfig
from boostcore._training.seeds import RandomStateLike
from boostcore._training.training_data import ClassWeight
from boostcore._training.tree_config import (
    FeatureCount,
    compute_growth_limits,
    resolve_feature_count,
)
from boostcore._tree.growth.config import ImpurityTreeConfig
from boostcore._tree.growth.criterion import Criterion

_CRITERIA = {
    "gini": Criterion.GINI,
    "entropy": Criterion.ENTROPY,
    "log_loss": Criterion.ENTROPY,
    "error": Criterion.ERROR,
    "squared_error": Criterion.SQUARED_ERROR,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class TreeParams:
    """The constructor's values of `DecisionTreeClassifier` or `DecisionTreeRegressor`."""

    criterion: Literal["gini", "entropy", "log_loss", "error", "squared_error"]
    splitter: Literal["best", "random"]
    max_depth: int | None
    min_samples_split: int | float
    min_samples_leaf: int | float
    min_weight_fraction_leaf: float
    max_features: FeatureCount
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    class_weight: ClassWeight = None
    ccp_alpha: float
    max_bins: int | str
    categorical_features: Any
    n_jobs: int | None
    random_state: RandomStateLike

    def resolve_binning(
        self, max_bins: int | str = "auto", categorical_features: Any = "from_dtype"
    ) -> BinningConfig:
        """Return the tree's binning, overridden by an ensemble's values that are not defaults."""
        if isinstance(max_bins, str) and max_bins == "auto":
            max_bins = self.max_bins
        if isinstance(categorical_features, str) and categorical_features == "from_dtype":
            categorical_features = self.categorical_features
        return BinningConfig(max_bins=max_bins, categorical_features=categorical_features)


def build_impurity_config(
    params: TreeParams, n_rows: int, n_features: int, n_effective_rows: float
) -> ImpurityTreeConfig:
    """Resolve the fractions and the unlimited values of `params` for a training set.

    `n_effective_rows` counts a row of integer weight k as k rows.
    """
    min_split_rows = _resolve_row_count(params.min_samples_split, n_rows)
    features_per_node = min(
        resolve_feature_count(params.max_features, n_features, math.floor), n_features
    )
    random_thresholds = params.splitter == "random"
    limits = compute_growth_limits(
        max_depth=params.max_depth,
        max_leaf_nodes=params.max_leaf_nodes,
        min_samples_leaf=_resolve_row_count(params.min_samples_leaf, n_rows),
        n_rows=n_rows,
        total_weight=n_effective_rows,
    )
    return ImpurityTreeConfig(
        max_leaves=limits.max_leaves,
        best_first=limits.best_first,
        max_depth=limits.max_depth,
        min_rows=limits.min_samples_leaf,
        min_category_rows=limits.min_category_rows,
        features_per_node=features_per_node,
        criterion=_CRITERIA[params.criterion],
        random_thresholds=random_thresholds,
        random_tie_breaking=random_thresholds or features_per_node < n_features,
        min_split_rows=min(max(min_split_rows, 2 * limits.min_samples_leaf), n_rows + 1),
        min_weight_fraction=float(params.min_weight_fraction_leaf),
        min_gain=float(params.min_impurity_decrease),
        ccp_alpha=float(params.ccp_alpha),
    )


def _resolve_row_count(count_or_fraction: int | float, n_rows: int) -> int:
    if isinstance(count_or_fraction, Integral):
        return int(count_or_fraction)
    return math.ceil(count_or_fraction * n_rows)
