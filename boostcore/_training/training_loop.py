"""The loop over boosting rounds, shared by gradient boosting and AdaBoost.

`TrainingLoop` calls a `RoundLearner` once per round. It also evaluates the validation sets, reports
progress, calls the callback and applies early stopping.

A *record* holds the metrics of one round; the records become the model's history. A *round index*
counts from 0, and a *round number* from 1, so that it equals the number of rounds completed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from boostcore._runtime.progress import track_steps
from boostcore._thresholds.model import AUTO_TOL_FRACTION_OF_FIRST_LOSS, AUTO_TOL_FRACTION_OF_LOSS
from boostcore._training.deadline import NO_DEADLINE, Deadline
from boostcore._typing import FloatArray

type Metrics = dict[str, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class StoppingMetric:
    """The metric that early stopping monitors."""

    name: str  # its key in a record, such as "validation_loss"
    greater_is_better: bool

    @property
    def sign(self) -> int:
        """The factor that turns the metric into a value to minimize."""
        return -1 if self.greater_is_better else 1


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlyStoppingConfig:
    """When to evaluate the validation sets, and when to stop. The default does neither."""

    validation_interval: int | None = None  # in rounds; None without a validation set
    n_iter_no_change: int | None = None  # rounds without improvement; None disables stopping
    tol: float = 0.0  # an improvement must be larger than this
    uses_relative_tol: bool = False  # whether it must also be a minimum fraction of the metric


@dataclass(frozen=True, slots=True, kw_only=True)
class StoppingBaseline:
    """The round at which monitoring of the current validation set began, with its metrics."""

    round_number: int
    metrics: Metrics


class RoundLearner(Protocol):
    """An algorithm that extends an ensemble by one round at a time."""

    stopping_metric: StoppingMetric
    is_finished: bool  # set by the learner if no further round is possible

    def train_round(self, round_index: int) -> Metrics | None:
        """Train a round and return its training metrics, or None to discard it and stop."""

    def evaluate_validation_sets(self) -> Metrics:
        """Return the metrics of the current ensemble on all validation sets."""


class RoundCallback(Protocol):
    """Hooks that run before and after each round."""

    def begin_round(self) -> None:
        """Run before a round is trained."""

    def end_round(self) -> bool:
        """Run after a round is trained and recorded. Return True to stop training."""


class TrainingLoop:
    """Trains rounds, records their metrics, and tracks the best round.

    Parameters
    ----------
    learner : RoundLearner
    config : EarlyStoppingConfig
    initial_records : sequence of dict
        The records of the model that this fit continues, one per round.
    baseline : StoppingBaseline, optional
        The `baseline` of the loop that wrote `initial_records`, if it monitored the same metric on
        the same rows. Early stopping then continues as if training had not been interrupted.
        Otherwise it starts anew from the last initial round.
    """

    def __init__(
        self,
        learner: RoundLearner,
        config: EarlyStoppingConfig,
        initial_records: Sequence[Metrics] = (),
        baseline: StoppingBaseline | None = None,
    ) -> None:
        self.learner = learner
        self.records = list(initial_records)
        self.baseline = StoppingBaseline(round_number=0, metrics={})
        self._config = config
        # The values below are multiplied by the metric's sign, so lower is better. The best round
        # follows every improvement, but only one beyond the tolerance postpones stopping.
        self._best_round, self._best_value = 0, math.inf
        self._last_improved_round, self._improvement_threshold = 0, math.inf
        self._first_abs_value = 0.0
        if initial_records and config.validation_interval:
            self._replay_initial_records(baseline, config.validation_interval)

    @property
    def n_retained_rounds(self) -> int:
        """The number of rounds in the final model: up to the best one, with early stopping."""
        if self._config.n_iter_no_change and self._best_round:
            return self._best_round
        return len(self.records)

    def build_history(self) -> dict[str, FloatArray]:
        """Return one array per metric, with NaN for the rounds in which it was not evaluated."""
        names = dict.fromkeys(name for record in self.records for name in record)
        return {
            name: np.array([record.get(name, np.nan) for record in self.records]) for name in names
        }

    def run(
        self,
        n_rounds: int,
        verbose: int | str,
        callback: RoundCallback | None = None,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        """Train until there are `n_rounds` rounds, initial ones included, or a reason to stop.

        `deadline` is checked after each round, so the first round is always trained.
        """
        interval = self._config.validation_interval
        is_validated = not interval or len(self.records) % interval == 0
        if is_validated and self._should_stop_early():
            return
        with track_steps(verbose, int(n_rounds)) as report_progress:
            for round_number in range(len(self.records) + 1, int(n_rounds) + 1):
                if callback:
                    callback.begin_round()
                record = self.learner.train_round(round_number - 1)
                if record is None:
                    break
                self.records.append(record)
                is_last = round_number == n_rounds or self.learner.is_finished
                is_validated = bool(interval and (round_number % interval == 0 or is_last))
                if is_validated:
                    self._validate_last_round()
                    is_last |= self._should_stop_early()
                report_progress(round_number, record)
                if (callback and callback.end_round()) or is_last or deadline.has_passed():
                    break
        # The last round is always validated, even if the callback or the learner ended the loop.
        if interval and not is_validated:
            self._validate_last_round()

    def _replay_initial_records(self, baseline: StoppingBaseline | None, interval: int) -> None:
        """Restore the early stopping state from the records after the baseline."""
        metrics, name = self.learner.evaluate_validation_sets(), self.learner.stopping_metric.name
        # The records are comparable with new ones only if the last one can be reproduced.
        is_reproduced = self.records[-1].get(name, metrics[name]) == metrics[name]
        if baseline is None or not is_reproduced:
            baseline = StoppingBaseline(round_number=len(self.records), metrics=metrics)
        self.baseline = baseline
        self._track_improvement(baseline.round_number, baseline.metrics)
        next_validated_round = (baseline.round_number // interval + 1) * interval
        for round_number in range(next_validated_round, len(self.records) + 1, interval):
            self._track_improvement(round_number, self.records[round_number - 1])

    def _should_stop_early(self) -> bool:
        n_rounds_without_improvement = len(self.records) - self._last_improved_round
        return n_rounds_without_improvement >= (self._config.n_iter_no_change or math.inf)

    def _validate_last_round(self) -> None:
        self.records[-1].update(self.learner.evaluate_validation_sets())
        self._track_improvement(len(self.records), self.records[-1])

    def _track_improvement(self, round_number: int, record: Metrics) -> None:
        metric = self.learner.stopping_metric
        if metric.name not in record:
            return
        value = metric.sign * record[metric.name]
        if math.isnan(value) and self._config.n_iter_no_change:
            raise ValueError(
                f"{metric.name} is NaN after round {round_number}, so it cannot be used for early "
                "stopping."
            )
        if value < self._best_value or not self._best_round:
            self._best_round, self._best_value = round_number, value
        if value < self._improvement_threshold:
            self._first_abs_value = self._first_abs_value or abs(value)
            tolerance = self._config.tol
            if self._config.uses_relative_tol:
                relative_tolerance = max(
                    AUTO_TOL_FRACTION_OF_LOSS * abs(value),
                    AUTO_TOL_FRACTION_OF_FIRST_LOSS * self._first_abs_value,
                )
                tolerance = max(tolerance, relative_tolerance)
            self._last_improved_round, self._improvement_threshold = round_number, value - tolerance
