"""The parameters of a bagging or forest fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from boostcore._training.seeds import RandomStateLike
from boostcore._training.training_data import ClassWeight

# `metric(y_true, y_pred)`, which can also have the parameter `sample_weight`
type OutOfBagMetric = Callable[..., float]


@dataclass(frozen=True, slots=True, kw_only=True)
class BaggingParams:
    """The constructor's values that describe the ensemble rather than one base estimator."""

    n_estimators: int
    max_samples: int | float | None
    # Number or fraction of the features in each bag; None if features are not sampled. This is
    # `max_features` of the Bagging estimators. A forest's `max_features` is in `TreeParams`.
    features_per_estimator: int | float | None
    bootstrap: bool
    bootstrap_features: bool = False
    voting: Literal["auto", "soft", "hard"] = "auto"
    oob_score: bool | OutOfBagMetric
    class_weight: ClassWeight = None  # multiplies the sample weights before the bags are drawn
    max_bins: int | str
    categorical_features: Any
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: int | str
