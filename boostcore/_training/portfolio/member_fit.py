"""Train one member on the splits of the validation plan, and keep its held-out raw scores."""

import math
from collections.abc import Callable, Sequence

from boostcore._thresholds import portfolio as thresholds
from boostcore._training.boosting.evaluator import ScoringEstimatorFactory
from boostcore._training.boosting.scoring import stops_on_loss
from boostcore._training.boosting.trainer import BoostingTrainer, FitRequest, PreparedFit
from boostcore._training.portfolio.member_table import StopReason
from boostcore._training.portfolio.weighting import HeldOutScores, average_scores
from boostcore._training.training_loop import Metrics, RoundCallback
from boostcore._training.validation.plan import DataSplit
from boostcore.model import Model

# Must be even. The error of Simpson's rule falls with the fourth power of this number.
_CUSTOM_LOSS_INTEGRATION_STEPS = 8


class MemberFit:
    """One member. It is the `RoundCallback` of its own trainer, and forwards to the fit's.

    Attributes
    ----------
    trainer : BoostingTrainer
    scores : sequence of ndarray
        The held-out raw scores after the best round.
    stop_reason : str
        Why training ended. It is final once `train_rounds` returns.
    loss_name : str
        The validation metric that the weights minimize.
    record_index : int or None
        Its row in the table of members, once it has one.
    """

    def __init__(
        self,
        name: str,
        request: FitRequest,
        prepared: PreparedFit,
        make_scoring_estimator: ScoringEstimatorFactory,
        make_refit_split: Callable[[], DataSplit],
    ) -> None:
        self.name, self._make_refit_split = name, make_refit_split
        self.trainer = BoostingTrainer(request, make_scoring_estimator, prepared)
        self.scores: HeldOutScores = [array.copy() for array in self._get_current_scores()]
        self._integration_origin = None  # the initial scores, at which a custom loss is 0
        if prepared.problem.loss.custom_function is not None:
            self._integration_origin = [array.copy() for array in self.scores]
        self.stop_reason: StopReason = "converged"
        self.record_index: int | None = None
        self._deadline = prepared.deadline
        self._set_prefixes = tuple(f"{name}_" for name in prepared.splits[0].validation_sets)
        # If early stopping monitors the loss, that may be a variant such as "capped_loss".
        self.loss_name = self.trainer.training_loop.learner.stopping_metric.name
        if self._set_prefixes and not stops_on_loss(request.params.scoring):
            self.loss_name = f"{self._set_prefixes[0]}loss"

    def train_rounds(
        self,
        callback: RoundCallback | None,
        report_round: Callable[[Metrics], None],
        reference_losses: Sequence[float] = (),
    ) -> None:
        """Train the rounds, and pass the metrics of each to `report_round`.

        The member is pruned if it falls far behind `reference_losses`, which are the result of
        another member's `collect_losses`.
        """
        self._callback, self._report_round = callback, report_round
        self._reference_losses = reference_losses
        self.trainer.train_rounds(self)
        self._store_scores_if_best()  # the loop may validate its last round after `end_round`
        if self.stop_reason != "converged":
            return
        if self._deadline.has_passed():
            self.stop_reason = "time_limit"
        elif len(self.trainer.training_loop.records) == self.trainer.n_rounds:
            self.stop_reason = "n_estimators"

    def begin_round(self) -> None:
        """Run the callback."""
        if self._callback:
            self._callback.begin_round()

    def end_round(self) -> bool:
        """Store the scores of a new best round, and return whether to stop."""
        self._store_scores_if_best()
        records = self.trainer.training_loop.records
        self._report_round(records[-1])
        if self._callback and self._callback.end_round():
            self.stop_reason = "callback"
        elif self._should_prune(len(records), records[-1].get(self.loss_name, math.nan)):
            self.stop_reason = "pruned"
        return self.stop_reason != "converged"

    def collect_losses(self) -> list[float]:
        """Return the validation loss of each round up to the best; NaN if it was not evaluated."""
        loop = self.trainer.training_loop
        records = loop.records[: loop.n_retained_rounds]
        return [record.get(self.loss_name, math.nan) for record in records]

    def refit_on_all_rows(self) -> None:
        """Refit the model, if the validation plan says so and there is time left."""
        if self.trainer.is_refit_pending and not self._deadline.has_passed():
            self.trainer.refit_on_all_rows(self._make_refit_split())

    def build_model(self, *, is_final: bool = True) -> Model:
        """Return the model of the rounds so far, truncated to the best round if `is_final`."""
        return self.trainer.build_model(is_final=is_final)

    def evaluate_scores(self, scores: HeldOutScores) -> Metrics:
        """Return the validation metrics of any scores. The learner must not be released yet."""
        if (origin := self._integration_origin) is None:
            return self._evaluate_learner(scores)
        # The learner integrates a custom loss along the scores that it evaluates. A straight path
        # from the origin makes the result independent of the member and of earlier evaluations.
        n_steps = _CUSTOM_LOSS_INTEGRATION_STEPS
        path = [
            self._evaluate_learner(average_scores([origin, scores], [n_steps - step, step]))
            for step in (*range(n_steps), *range(n_steps, -1, -2))
        ]
        metrics = path[n_steps]
        for name in (f"{prefix}loss" for prefix in self._set_prefixes):
            # The return path has twice the step size. Combining the two gives Simpson's rule.
            fine, coarse = metrics[name] - path[0][name], metrics[name] - path[-1][name]
            metrics[name] = (4 * fine - coarse) / 3
        return metrics

    def compute_loss(self, scores: HeldOutScores) -> float:
        """Return the result of `evaluate_scores` that the weights minimize."""
        return self.evaluate_scores(scores)[self.loss_name]

    def _evaluate_learner(self, scores: HeldOutScores) -> Metrics:
        for destination, array in zip(self._get_current_scores(), scores, strict=True):
            destination[:] = array
        metrics = self.trainer.training_loop.learner.evaluate_validation_sets()
        return {
            name: value for name, value in metrics.items() if name.startswith(self._set_prefixes)
        }

    def _should_prune(self, n_rounds: int, loss: float) -> bool:
        losses = self._reference_losses
        min_rounds = max(
            thresholds.PRUNING_MIN_ROUNDS, thresholds.PRUNING_MIN_PROGRESS * len(losses)
        )
        if not losses or n_rounds < min_rounds:
            return False
        reference_loss = losses[min(n_rounds, len(losses)) - 1]
        return loss > reference_loss + thresholds.PRUNING_LOSS_MARGIN * abs(reference_loss)

    def _get_current_scores(self) -> HeldOutScores:
        return self.trainer.get_validation_scores()

    def _store_scores_if_best(self) -> None:
        loop = self.trainer.training_loop
        if loop.n_retained_rounds == len(loop.records):
            for destination, array in zip(self.scores, self._get_current_scores(), strict=True):
                destination[:] = array
