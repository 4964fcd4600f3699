"""The parameters of an AdaBoost fit."""

from dataclasses import dataclass
from typing import Any, Literal

from boostcore._training.seeds import RandomStateLike


@dataclass(frozen=True, slots=True, kw_only=True)
class AdaBoostParams:
    """The constructor's values of an AdaBoost estimator, except for `estimator`."""

    n_estimators: int
    learning_rate: float
    algorithm: Literal["discrete", "real"] = "discrete"  # classification only
    loss: Literal["linear", "square", "exponential"] = "linear"  # regression only
    resample: bool
    max_bins: int | str
    categorical_features: Any
    early_stopping: bool | Literal["auto"]  # True also if another parameter enables it
    validation_fraction: float | Literal["auto"]
    n_iter_no_change: int | Literal["auto"]
    tol: float
    validation_every: int
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: int | str
