"""Compute the metrics of one validation set after a round.

The raw scores of the set are updated round by round, so no metric needs a prediction by the full
model. A scorer, which expects a fitted estimator, gets a *scoring estimator*: a copy of the
estimator being fitted that answers `predict(X)` from `CachedPredictions`.

The metric "loss" is the training objective, so it includes the class weights. All other metrics use
the sample weights alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.sources.adapt_source import adapt_source
from boostcore._loss.losses import Loss
from boostcore._loss.metrics import METRICS, Metric, MetricInput
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._model.output_transform import invert_regression_link
from boostcore._training.boosting.class_balance import ClassBalance
from boostcore._training.boosting.offset_lookup import OffsetLookup
from boostcore._training.boosting.scoring import Scorer
from boostcore._training.training_data import BinnedData
from boostcore._training.training_loop import Metrics
from boostcore._typing import FloatArray
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class CachedPredictions:
    """The raw scores that a scoring estimator returns for one X, matched by identity."""

    X: Any
    raw_scores: FloatArray
    offsets: OffsetLookup | None = None  # those that `raw_scores` include, for use with another X

    def matches_input(self, X: Any, offset: Any) -> bool:
        """Return whether `raw_scores` are those of `X`, with `offset` or by default their own."""
        if X is not self.X:
            return False
        return offset is None or (self.offsets is not None and self.offsets.equals_offset(offset))


type ScoringEstimatorFactory = Callable[[Model, CachedPredictions], Any]


class ValidationEvaluator:
    """One validation set, with its running raw scores and its metrics.

    Parameters
    ----------
    data : BinnedData
    score_updater : ScoreUpdater
        Holds the raw scores of `data`. The learner adds each round's trees to them.
    metrics : mapping of str to Metric or scorer
    loss : Loss
    classes : ndarray or None
    input_X : object or None
        The user's X that `data` comes from, for custom scorers. If it is None or distributed,
        scorers get an X without columns, which only selects the cached predictions.
    class_balance : ClassBalance, optional
        If given, `fit_class_shift` fits a shift to these rows.
    """

    def __init__(
        self,
        data: BinnedData,
        score_updater: ScoreUpdater,
        metrics: Mapping[str, Metric | Scorer],
        loss: Loss,
        classes: NDArray[Any] | None,
        input_X: Any,
        class_balance: ClassBalance | None = None,
    ) -> None:
        self.score_updater, self.columns = score_updater, data.X.to_binned_columns()
        self._metrics, self._loss, self._class_balance = metrics, loss, class_balance
        self._is_loss_only = metrics == {"loss": METRICS["loss"]} and class_balance is None
        if self._is_loss_only:
            return
        # Only the loss is a sum over workers. For other metrics, each worker needs all rows.
        self._broadcast = data.context.create_broadcast_shuffle()
        self._targets = np.ascontiguousarray(self._broadcast.send(data.targets))
        self._weights, offset = (
            None if values is None else self._broadcast.send(values)
            for values in (data.sample_weights, data.metadata.offset)
        )
        self._y = self._targets if classes is None else classes[self._targets]
        X = None
        if input_X is not None and data.input_row_indices is not None:
            X = adapt_source(input_X).take_input_rows(data.input_row_indices)
        self._X = np.empty((len(self._targets), 0)) if X is None else X
        self._offsets = None if offset is None else OffsetLookup(self._X, offset)
        self._scorer_options = {
            name: _select_scorer_options(name, metric, self._weights, offset)
            for name, metric in metrics.items()
            if not isinstance(metric, Metric)
        }

    def fit_class_shift(self) -> FloatArray | None:
        """Return the class shift for the current raw scores, or None without `class_balance`."""
        if (class_balance := self._class_balance) is None:
            return None
        return class_balance.fit_shift(self._gather_raw_scores(), self._targets, self._weights)

    def compute_metrics(
        self,
        make_scoring_estimator: Callable[[CachedPredictions], Any],
        class_shift: FloatArray | None = None,
    ) -> Metrics:
        """Return each metric's value for the current raw scores plus `class_shift`."""
        loss, loss_value = self._loss, self._evaluate_loss(class_shift)
        if self._is_loss_only:
            return {"loss": loss_value}
        raw_scores = self._gather_raw_scores()
        if class_shift is not None:
            raw_scores = raw_scores + class_shift
        predictions = (
            raw_scores if loss.n_classes else invert_regression_link(raw_scores, loss.link)
        )
        metric_input = MetricInput(predictions, self._targets, self._weights, loss_value)
        cache = CachedPredictions(X=self._X, raw_scores=raw_scores, offsets=self._offsets)
        return {
            name: metric.compute(metric_input)
            if isinstance(metric, Metric)
            else self._call_scorer(name, metric, make_scoring_estimator(cache))
            for name, metric in self._metrics.items()
        }

    def _gather_raw_scores(self) -> FloatArray:
        """Return the raw scores of all workers' rows, in the shape of `predict_raw`."""
        scores = self.score_updater.raw_scores * self._loss.score_unit
        return self._broadcast.send(scores[0] if len(scores) == 1 else scores.T)

    def _evaluate_loss(self, class_shift: FloatArray | None) -> float:
        updater = self.score_updater
        if class_shift is None:
            return updater.evaluate_loss() * self._loss.loss_unit
        unshifted_scores = updater.raw_scores.copy()  # subtracting the shift would not be exact
        updater.raw_scores[:] += class_shift[:, None]
        loss_value = self._evaluate_loss(None)
        updater.raw_scores[:] = unshifted_scores
        return loss_value

    def _call_scorer(self, name: str, scorer: Scorer, estimator: Any) -> float:
        # A scorer gets copies of the arrays, which it might modify.
        options = {key: values.copy() for key, values in self._scorer_options[name].items()}
        return float(scorer(estimator, self._X, self._y.copy(), **options))


def _select_scorer_options(
    name: str, scorer: Scorer, weights: FloatArray | None, offset: FloatArray | None
) -> dict[str, FloatArray]:
    """Return a scorer's keyword arguments. It must accept weights, and may accept an offset."""
    if weights is None and offset is None:
        return {}
    options, parameters = {}, signature(scorer).parameters
    if weights is not None:
        accepts_any = any(value.kind is Parameter.VAR_KEYWORD for value in parameters.values())
        if "sample_weight" not in parameters and not accepts_any:
            raise TypeError(
                f"The validation rows have sample weights, so the scorer {name!r} must accept "
                "sample_weight."
            )
        options["sample_weight"] = weights
    if offset is not None and "offset" in parameters:
        options["offset"] = offset[:, 0] if offset.shape[1] == 1 else offset
    return options
