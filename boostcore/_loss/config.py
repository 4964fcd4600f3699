"""The parameters that select a gradient boosting loss, before any data is seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Literal

from numpy.typing import NDArray

from boostcore._typing import FloatArray

# A user's `loss(y, raw_scores)`. Each call checks that it returns (gradient, hessian).
type CustomLoss = Callable[[NDArray[Any], FloatArray], object]


class Task(StrEnum):
    """What a gradient boosting estimator predicts."""

    CLASSIFICATION = auto()
    REGRESSION = auto()
    RANKING = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class LossConfig:
    """The estimator's loss parameters, each already validated on its own.

    Attributes
    ----------
    task : Task
        The type of estimator.
    loss : str, callable or None
        The name of a built-in loss, or a custom loss. None for ranking, which has only one loss.
    quantile : float, sequence of float or None
        The quantiles to predict, or the quantile of the absolute residuals that is Huber's delta.
    huber_delta : float or "auto"
        Huber's delta in the units of y. "auto" recomputes it from the residuals in every round.
    tweedie_power : float
        The variance power of the Tweedie loss, in (1, 2).
    ndcg_at : int
        For ranking, the number of top ranks that count in the NDCG.
    """

    task: Task
    loss: str | CustomLoss | None = None
    quantile: float | Sequence[float] | FloatArray | None = None
    huber_delta: float | Literal["auto"] = "auto"
    tweedie_power: float = 1.5
    ndcg_at: int = 0
