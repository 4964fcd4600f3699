"""Resolve a `LossConfig` against the training targets, into the `Loss` of one fit.

Gradients are float32, so regression targets are divided by a *target unit* that brings them into a
safe range. It is a power of two, which makes the division exact. The `_unit` properties of `Loss`
are the factors that convert results back to the units of the original targets.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostcore._data.limits import MAX_RELEVANCE
from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._distributed.statistics import compute_min_max, compute_quantiles
from boostcore._kernels.link import exp, log
from boostcore._loss.config import CustomLoss, LossConfig, Task
from boostcore._loss.kernels.gradient import (
    CLASSIFICATION_KERNEL_FACTORIES,
    REGRESSION_KERNELS,
    LossKernel,
    make_link_only_kernel,
)
from boostcore._loss.metrics import MetricTask
from boostcore._thresholds.model import (
    DEFAULT_HUBER_QUANTILE,
    LOG_LINK_MAX_TARGET_RATIO,
    MAX_HUBER_DELTA,
    MIN_HUBER_DELTA,
)
from boostcore._typing import FloatArray

# The names that the `loss` parameter of a regressor accepts.
REGRESSION_LOSS_NAMES = tuple(REGRESSION_KERNELS)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Loss:
    """The loss of one fit. Its arrays have one element per output.

    Attributes
    ----------
    task : Task
        The type of estimator.
    name : str
        The `loss` parameter, "lambdarank" for ranking, or "the custom loss".
    kernel : LossKernel
        The gradient function and the properties of the loss.
    n_classes : int
        The number of classes, or 0 unless the task is classification.
    parameters : ndarray
        The kernel's parameter: the quantile, the Tweedie power, or the delta of the reported Huber
        loss. Other losses ignore it.
    quantiles : ndarray
        The quantile of a leaf's residuals that the line search selects.
    huber_deltas : ndarray
        The initial delta of the Huber gradients, in target units; 0 for other losses.
    custom_function : callable or None
        The user's loss function.
    huber_quantile : float or None
        With `huber_delta="auto"`, the quantile of the absolute residuals that is used as delta.
    target_unit : float
        The power of two by which the targets are divided.
    ndcg_at : int
        For ranking, the number of top ranks that count in the NDCG; otherwise 0.
    """

    task: Task
    name: str
    kernel: LossKernel
    n_classes: int
    parameters: FloatArray
    quantiles: FloatArray
    huber_deltas: FloatArray
    custom_function: CustomLoss | None = None
    huber_quantile: float | None = None
    target_unit: float = 1.0
    ndcg_at: int = 0

    @classmethod
    def from_config(
        cls,
        config: LossConfig,
        n_classes: int,
        targets: NDArray[Any],
        context: DistributedContext = LOCAL_CONTEXT,
    ) -> Self:
        """Return the loss for `targets`, of shape (n_rows,) or (n_rows, n_targets).

        Raises ValueError if the parameters conflict, or the targets are outside the loss's domain.
        """
        n_outputs = _count_outputs(config, n_classes, targets)
        medians = np.full(n_outputs, 0.5)
        loss = cls(
            task=config.task,
            name="the custom loss" if callable(config.loss) else config.loss or "lambdarank",
            kernel=_select_kernel(config, n_classes),
            n_classes=n_classes,
            parameters=medians,
            quantiles=medians,
            huber_deltas=np.zeros(n_outputs),
        )
        if callable(config.loss):
            return replace(loss, custom_function=config.loss)
        loss.check_domain(targets, "y", context)
        if config.task is Task.RANKING:
            return replace(loss, ndcg_at=int(config.ndcg_at))
        loss = replace(loss, target_unit=_compute_target_unit(loss.kernel.link, targets, context))
        match config.loss:
            case "quantile" if config.quantile is not None:
                quantiles = np.full(n_outputs, config.quantile, np.float64)
                return replace(loss, parameters=quantiles, quantiles=quantiles)
            case "tweedie":
                return replace(loss, parameters=np.full(n_outputs, float(config.tweedie_power)))
            case "huber":
                if not isinstance(config.huber_delta, str):
                    return loss.replace_huber_deltas(config.huber_delta / loss.target_unit)
                quantile = DEFAULT_HUBER_QUANTILE if config.quantile is None else config.quantile
                return replace(loss, huber_quantile=float(np.asarray(quantile)))
        return loss

    def replace_huber_deltas(self, deltas: ArrayLike) -> Self:
        """Return a copy with these deltas, in target units: a scalar, or one per output."""
        deltas = np.full(self.n_outputs, deltas, np.float64).clip(MIN_HUBER_DELTA, MAX_HUBER_DELTA)
        return replace(self, parameters=deltas, huber_deltas=deltas)

    @property
    def n_outputs(self) -> int:
        """The number of raw scores per row."""
        return len(self.parameters)

    @property
    def metric_task(self) -> MetricTask:
        """The task that determines which metrics apply."""
        if self.task is Task.CLASSIFICATION:
            return "binary" if self.n_classes == 2 else "multiclass"
        return "ranking" if self.task is Task.RANKING else "regression"

    @property
    def link(self) -> Literal["identity", "log", "logit", "half_logit", "softmax", "sorted"]:
        """The model's link. "sorted" orders several predicted quantiles, so that none cross."""
        has_multiple_quantiles = self.name == "quantile" and len(set(self.quantiles)) > 1
        return "sorted" if has_multiple_quantiles else self.kernel.link

    @property
    def score_unit(self) -> float:
        """The factor from raw scores in training to those of the model."""
        return self.target_unit if self.kernel.link == "identity" else 1.0

    @property
    def log_target_unit(self) -> float:
        """Under the log link, the kernels subtract this from raw scores instead of scaling them."""
        return log(self.target_unit) if self.kernel.link == "log" else 0.0

    @property
    def gradient_unit(self) -> float:
        """The factor from gradients in training to the units of parameters and reported gains."""
        return self.target_unit**self.kernel.gradient_degree

    @property
    def loss_unit(self) -> float:
        """The factor from the loss in training to the reported loss."""
        degree = self.kernel.loss_degree(self.parameters[0])
        if degree % 1 == 0:
            return self.target_unit ** int(degree)
        # A fractional `**` calls the C library, whose last bits differ between platforms.
        return exp(degree * log(self.target_unit))

    def check_domain(self, targets: NDArray[Any], name: str, context: DistributedContext) -> None:
        """Raise ValueError if the loss is undefined for `targets`. `name` is "y" or "y_val"."""
        if self.task is Task.RANKING:
            check_relevance(np.array(compute_min_max(targets, context)), name)
        if (domain := self.kernel.domain) == "real":
            return
        minima, maxima = compute_min_max(targets, context, axis=0)
        if (minimum := minima.min()) < 0 or (minimum == 0 and domain == "positive"):
            raise ValueError(
                f"loss={self.name!r} needs a {domain} target, but {name} holds {minimum:g}."
            )
        # The base score is the logarithm of each training target's mean.
        if name == "y" and not maxima.all():
            raise ValueError(f"loss={self.name!r} needs a positive value in the target y.")

    def count_events(self, targets: NDArray[Any], context: DistributedContext) -> int:
        """Return the number of rows that determine how precisely a model can be estimated.

        Under the log link these are the rows with a positive target, averaged over the targets.
        Under other links all rows count.
        """
        if self.kernel.link != "log":
            return context.allreduce_count(len(targets))
        return context.allreduce_count(int(np.count_nonzero(targets))) // self.n_outputs

    def prepare_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        """Return `targets` for the kernels: in target units, and of shape (n_targets, n_rows)."""
        transposed = np.atleast_2d(targets.T)
        scaled = transposed if self.target_unit == 1 else transposed / self.target_unit
        return np.require(scaled, None, ["C", "A"])


def check_relevance(grades: FloatArray, name: str) -> None:
    """Raise ValueError unless all `grades` of the argument `name` are in [0, MAX_RELEVANCE]."""
    if not 0 <= grades.min() <= grades.max() <= MAX_RELEVANCE:
        raise ValueError(
            f"The target {name} must hold grades of relevance from 0 to {MAX_RELEVANCE}, but it "
            f"ranges from {grades.min():g} to {grades.max():g}."
        )


def _count_outputs(config: LossConfig, n_classes: int, targets: NDArray[Any]) -> int:
    """Return the number of raw scores per row, and check that `quantile` suits the loss."""
    n_outputs = n_classes if n_classes > 2 else math.prod(targets.shape[1:])
    if config.quantile is None:
        return n_outputs
    if config.loss not in ("quantile", "huber"):
        raise ValueError("quantile needs loss='quantile' or 'huber'.")
    if np.ndim(config.quantile) == 0:
        return n_outputs
    if config.loss != "quantile" or n_outputs > 1:
        raise ValueError("A list of quantiles needs loss='quantile' and one target.")
    return len(np.asarray(config.quantile))


def _select_kernel(config: LossConfig, n_classes: int) -> LossKernel:
    if config.task is Task.CLASSIFICATION:
        if isinstance(config.loss, str):
            return CLASSIFICATION_KERNEL_FACTORIES[config.loss](n_classes)
        return make_link_only_kernel("logit" if n_classes == 2 else "softmax")
    if isinstance(config.loss, str):
        return REGRESSION_KERNELS[config.loss]
    return make_link_only_kernel("identity")


def _compute_target_unit(link: str, targets: NDArray[Any], context: DistributedContext) -> float:
    """Return the smallest power of two above the scale of the regression `targets`, or else 1."""
    if link not in ("identity", "log"):
        return 1.0
    minima, maxima = compute_min_max(targets, context, axis=0)
    scale = (maxima - minima).max()
    if link == "log":
        # Hessians grow with the targets, and regularization is relative to them. So counts keep a
        # unit of 1, and only targets that are mostly below 1, or are extremely large, are rescaled.
        (positive_median,) = compute_quantiles(targets[targets > 0], [0.5], context)
        scale = max(min(positive_median, 1.0), maxima.max() / LOG_LINK_MAX_TARGET_RATIO) / 2
    return math.ldexp(1, math.frexp(scale)[1])
