"""The parameters of gradient boosting, before and after the preset resolves "auto".

The estimator builds `BoostingParams` from its constructor's values. `auto_preset` turns them into
`ResolvedParams` and `AutoOptions`. Fields without a comment are the estimator's parameters of the
same name.
"""

from dataclasses import dataclass
from typing import Any, Literal

from boostcore._data.config import BinningConfig
from boostcore._loss.config import LossConfig, Task
from boostcore._thresholds.model import MAX_GROWN_LEARNING_RATE
from boostcore._training.training_data import ClassWeight
from boostcore._training.tree_config import FeatureCount
from boostcore._training.validation.plan import ValidationSplit

type Auto = Literal["auto"]
type Preset = Literal["auto", "plain", "best"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ResolvedParams:
    """Concrete values of the parameters that a preset can select."""

    n_estimators: int
    learning_rate: float
    learning_rate_growth: float
    max_leaf_nodes: int | None
    min_samples_leaf: int
    l2_regularization: float
    subsample: float
    max_features: FeatureCount
    max_features_per_tree: FeatureCount
    vector_leaves: bool
    linear_leaves: bool
    validation_fraction: float
    n_iter_no_change: int

    def compute_learning_rate(self, round_index: int) -> float:
        """Return the rate of a round. Growth never raises it beyond `MAX_GROWN_LEARNING_RATE`."""
        rate = self.learning_rate * (1 + self.learning_rate_growth * round_index)
        return max(min(rate, MAX_GROWN_LEARNING_RATE), self.learning_rate)

    def to_dict(self) -> dict[str, Any]:
        """Return the values by parameter name, as `params_` and checkpoint files hold them."""
        return {
            "n_estimators": self.n_estimators,
            "learning_rate": self.learning_rate,
            "learning_rate_growth": self.learning_rate_growth,
            "max_leaf_nodes": self.max_leaf_nodes,
            "min_samples_leaf": self.min_samples_leaf,
            "l2_regularization": self.l2_regularization,
            "subsample": self.subsample,
            "max_features": self.max_features,
            "max_features_per_tree": self.max_features_per_tree,
            "vector_leaves": self.vector_leaves,
            "linear_leaves": self.linear_leaves,
            "validation_fraction": self.validation_fraction,
            "n_iter_no_change": self.n_iter_no_change,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class AutoOptions:
    """Techniques of the auto preset that have no parameter. The defaults disable all of them."""

    # Candidate thresholds per feature and node, at a random offset; 0 means all thresholds.
    n_thresholds: int = 0
    # Size of the gradient-based row sample on which a tree's splits are found; 0 means all rows.
    n_sampled_rows: int = 0
    # Features that a tree selects by their gain at the root; 0 disables this screening.
    n_screened_features: int = 0
    # The range of the typical targets, if a few outliers dominate the loss (see `outliers`).
    inlier_range: tuple[float, float] | None = None
    # With several targets, the factor of each one's squared error in the stopping metric.
    target_loss_weights: tuple[float, ...] | None = None
    # Whether early stopping on the loss ignores improvements that are tiny relative to it.
    uses_relative_tol: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class TreeRegularization:
    """The tree parameters that are never "auto"."""

    max_depth: int | None
    min_child_weight: float
    min_split_gain: float
    l1_regularization: float
    monotonic_cst: Any
    interaction_cst: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class BoostingParams:
    """The validated parameters of a gradient boosting estimator."""

    loss: LossConfig  # the task, `loss` and the parameters of the loss
    class_weight: ClassWeight
    binning: BinningConfig
    regularization: TreeRegularization

    preset: Preset
    n_estimators: int | Auto
    learning_rate: float | Auto
    learning_rate_growth: float | Auto
    max_leaf_nodes: int | Auto | None
    min_samples_leaf: int | Auto
    l2_regularization: float | Auto
    subsample: float | Auto
    max_features: FeatureCount | Auto
    max_features_per_tree: FeatureCount | Auto
    vector_leaves: bool | Auto
    linear_leaves: bool | Auto
    validation_fraction: float | Auto
    n_iter_no_change: int | Auto
    # The options of the previous fit, in a warm start. None lets the preset select them.
    auto_options: AutoOptions | None = None

    early_stopping: bool | Auto  # True also if another parameter enables it
    scoring: Any
    validation_split: ValidationSplit
    detects_row_order: bool  # False for "random", and if a resumed fit did not detect it
    tol: float | Literal["auto", "relative"]
    validation_every: int
    time_limit: float | None  # in seconds

    warm_start: bool  # if True, a later fit may raise `n_estimators`
    seed: int  # derived from `random_state`
    n_jobs: int | None
    verbose: int | str

    @property
    def is_classification(self) -> bool:
        """Whether the targets are class labels."""
        return self.loss.task is Task.CLASSIFICATION

    @property
    def has_auto_n_estimators(self) -> bool:
        """Whether the preset is to select the number of rounds, by early stopping."""
        return self.preset == "best" or (self.preset == "auto" and self.n_estimators == "auto")

    @property
    def has_relative_tol(self) -> bool:
        """Whether `tol` is "relative", or is "auto" and resolves to that."""
        is_automatic = self.preset == "auto" and self.n_iter_no_change == "auto"
        return self.tol == "relative" or (self.tol == "auto" and is_automatic)

    def fill_auto_values(self, defaults: ResolvedParams) -> ResolvedParams:
        """Return the explicit values, and those of `defaults` for the parameters at "auto"."""
        return ResolvedParams(
            n_estimators=resolve_auto(self.n_estimators, defaults.n_estimators),
            learning_rate=resolve_auto(self.learning_rate, defaults.learning_rate),
            learning_rate_growth=resolve_auto(
                self.learning_rate_growth, defaults.learning_rate_growth
            ),
            max_leaf_nodes=resolve_auto(self.max_leaf_nodes, defaults.max_leaf_nodes),
            min_samples_leaf=resolve_auto(self.min_samples_leaf, defaults.min_samples_leaf),
            l2_regularization=resolve_auto(self.l2_regularization, defaults.l2_regularization),
            subsample=resolve_auto(self.subsample, defaults.subsample),
            max_features=resolve_auto(self.max_features, defaults.max_features),
            max_features_per_tree=resolve_auto(
                self.max_features_per_tree, defaults.max_features_per_tree
            ),
            vector_leaves=resolve_auto(self.vector_leaves, defaults.vector_leaves),
            linear_leaves=resolve_auto(self.linear_leaves, defaults.linear_leaves),
            validation_fraction=resolve_auto(
                self.validation_fraction, defaults.validation_fraction
            ),
            n_iter_no_change=resolve_auto(self.n_iter_no_change, defaults.n_iter_no_change),
        )


def resolve_auto[ValueT](value: ValueT | Auto, default: ValueT) -> ValueT:
    """Return `default` if `value` is "auto", and otherwise `value`."""
    return default if value == "auto" else value
