"""Calibrate a trained model by adding a constant *shift* to the base score of each output.

- Under the quantile loss, trees fit the training rows more closely than new ones, so the predicted
  quantiles are too near the median. The shift gives each its nominal coverage on held-out rows.
- Under a log link, shrinkage and early stopping bias the total of the predictions. The shift makes
  the weighted predictions of the training rows sum to their weighted targets.
- If the weights favor a rare class, its scores on new rows are too low. `class_balance` fits the
  shift on held-out rows.

The trees do not change, so training can continue exactly from the unshifted base score. In a
distributed fit, every worker calls the same methods, and gets the same shift.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from boostcore._data.inputs.weights import SampleWeights
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._distributed.statistics import compute_mean, compute_min_max, sum_values
from boostcore._kernels.link import exp_array, log
from boostcore._loss.base_score import compute_output_quantiles
from boostcore._loss.losses import Loss
from boostcore._thresholds.model import GAMMA_MAX_BALANCING_SHIFT, QUANTILE_CALIBRATION_ITERATIONS
from boostcore._training.boosting.class_balance import shift_base_score
from boostcore._training.boosting.fold_ensemble import FoldEnsemble
from boostcore._training.boosting.learner import BoostingLearner
from boostcore._training.boosting.params import BoostingParams
from boostcore._training.boosting.problem import BoostingProblem, predict_input_scores
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.training_data import BinnedData
from boostcore._training.validation.plan import DataSplit, Holdout, KFold, ValidationPlan
from boostcore._typing import FloatArray
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class _ScoredRows:
    """The local rows on which a shift is estimated, in the units of the original targets."""

    raw_scores: FloatArray  # of shape (n_rows, n_outputs), with the offset
    targets: FloatArray  # of shape (n_rows, n_targets)
    weights: FloatArray
    context: DistributedContext


class Calibrator:
    """Calibrates the final model of one fit. It returns other losses' models unchanged.

    It refers to the rows of `splits` only if it needs them, and only until `calibrate` returns.
    `previous_shift` is that of the fit that this one continues, and applies unless it is estimated
    again. `has_all_data` is False if an initial model was trained on other rows than `inputs`.
    """

    def __init__(
        self,
        params: BoostingParams,
        problem: BoostingProblem,
        plan: ValidationPlan,
        splits: Sequence[DataSplit],
        inputs: FitInputs,
        validation_inputs: Mapping[str, FitInputs],
        *,
        previous_shift: FloatArray | None,
        has_all_data: bool,
    ) -> None:
        self._problem, self._n_jobs = problem, params.n_jobs
        self._plan_type = type(plan)  # the plan has an array per row, which a refit does not need
        self._inputs, self._validation_inputs = inputs, validation_inputs
        is_enabled, loss = params.preset == "auto", problem.loss
        # The total of one batch of rows says too little about a model of many batches.
        self._balances_totals = is_enabled and loss.link == "log" and has_all_data
        # A validation set that is only recorded must not affect the model.
        self._shifts_quantiles = is_enabled and loss.name == "quantile" and plan.early_stopping
        self._class_balance = problem.class_balance if plan.early_stopping else None
        needs_rows = self._balances_totals or self._shifts_quantiles or self._class_balance
        self._splits = splits if needs_rows else ()
        self._shift = previous_shift

    def calibrate(self, model: Model, learner: BoostingLearner | FoldEnsemble) -> Model:
        """Return `model`, which `learner` trained on the splits, with a calibrated base score."""
        if self._balances_totals:
            self._shift = self._compute_balancing_shift(model, self._get_training_sets())
        elif self._shifts_quantiles and isinstance(learner, FoldEnsemble):
            self._shift = self._compute_fold_average_shift(learner, model.n_rounds)
        elif self._shifts_quantiles:
            rows = self._score_held_out_rows(model, learner)
            loss = self._problem.loss
            self._shift = _estimate_quantile_shift(rows, loss.quantiles, loss)
        elif self._class_balance:
            rows = self._score_held_out_rows(model, learner)
            self._shift = self._class_balance.fit_shift(
                rows.raw_scores, rows.targets[:, 0], rows.weights, rows.context
            )
        self._splits = ()
        return shift_base_score(model, self._shift)

    def calibrate_refit(self, model: Model, train: BinnedData) -> Model:
        """Calibrate a refit on `train`. A shift from held-out rows is that of the holdout model."""
        if self._balances_totals:
            self._shift = self._compute_balancing_shift(model, [train])
        return shift_base_score(model, self._shift)

    def _compute_balancing_shift(self, model: Model, data_sets: Sequence[BinnedData]) -> FloatArray:
        rows = _concatenate_rows([self._score_rows(model, data) for data in data_sets])
        limit = GAMMA_MAX_BALANCING_SHIFT if self._problem.loss.name == "gamma" else np.inf
        return _compute_log_total_ratios(rows).clip(-limit, limit)

    def _get_training_sets(self) -> list[BinnedData]:
        """Return disjoint sets of the rows of the user's X, held-out ones included."""
        if self._plan_type is KFold:
            return [data for split in self._splits for data in split.validation_sets.values()]
        (split,) = self._splits
        held_out = split.validation_sets.values() if self._plan_type is Holdout else ()
        return [split.train, *held_out]

    def _score_held_out_rows(
        self, model: Model, learner: BoostingLearner | FoldEnsemble
    ) -> _ScoredRows:
        """Predict the monitored validation set, or each fold's test rows with that fold's model."""
        if not isinstance(learner, FoldEnsemble):
            name, data = next(iter(self._splits[0].validation_sets.items()))
            return self._score_rows(model, data, self._validation_inputs.get(name))
        return _concatenate_rows(
            [
                self._score_rows(learner.build_fold_model(index, model.n_rounds, {}), data)
                for index, data in enumerate(self._get_training_sets())
            ]
        )

    def _score_rows(
        self, model: Model, data: BinnedData, inputs: FitInputs | None = None
    ) -> _ScoredRows:
        """Predict `data`, whose rows come from `inputs`, or by default from the training inputs."""
        n_rows, n_outputs = len(data.targets), len(model.base)
        uses_derived = model.derived_features or data.X.n_columns > len(model.schema.features)
        if self._problem.initial_model is not None or uses_derived:
            # The trees may have other bin edges or other features than `data`.
            input_scores = predict_input_scores(model, inputs or self._inputs, self._n_jobs)
            scores = input_scores[data.input_row_indices]
        elif n_rows:
            scores = model.predict_raw(data.X, offset=data.metadata.offset, n_jobs=self._n_jobs)
        else:
            scores = np.empty(0)
        return _ScoredRows(
            raw_scores=scores.reshape(n_rows, n_outputs),
            targets=data.targets if data.targets.ndim > 1 else data.targets[:, None],
            weights=np.ones(n_rows) if data.weights is None else data.weights,
            context=data.context,
        )

    def _compute_fold_average_shift(self, ensemble: FoldEnsemble, n_rounds: int) -> FloatArray:
        """Return the quantile shift for the average of the folds, which has no held-out rows.

        An out-of-fold score is the average's score plus the noise of one fold's model, so it needs
        a larger shift. The deviations of the other folds from their mean are a sample of that
        noise. The coverage that is lost by adding them estimates the coverage that is gained by
        averaging (simulation extrapolation, SIMEX), so the out-of-fold target is that much lower.
        """
        loss, n_folds = self._problem.loss, len(self._splits)
        models = [ensemble.build_fold_model(index, n_rounds, {}) for index in range(n_folds)]
        held_out_sets, noisy_sets = [], []
        for fold_index, data in enumerate(self._get_training_sets()):
            other_folds = [self._score_rows(model, data) for model in models]
            held_out = other_folds.pop(fold_index)
            held_out_sets.append(held_out)
            mean_scores = sum(rows.raw_scores for rows in other_folds) / len(other_folds)
            noisy_sets += [
                replace(held_out, raw_scores=held_out.raw_scores + (rows.raw_scores - mean_scores))
                for rows in other_folds
            ]
        held_out = _concatenate_rows(held_out_sets)
        shift = _solve_quantile_shift(held_out, loss.quantiles, loss)
        levels = _compute_coverage(_concatenate_rows(noisy_sets), shift, loss)
        return _estimate_quantile_shift(held_out, levels, loss)


def _concatenate_rows(row_sets: Sequence[_ScoredRows]) -> _ScoredRows:
    """Join the local rows of the sets. The result has the context of the first."""
    return replace(
        row_sets[0],
        raw_scores=np.concatenate([rows.raw_scores for rows in row_sets]),
        targets=np.concatenate([rows.targets for rows in row_sets]),
        weights=np.concatenate([rows.weights for rows in row_sets]),
    )


# --- Log link ---


def _compute_log_total_ratios(rows: _ScoredRows) -> FloatArray:
    """Return log(weighted sum of the targets / weighted sum of the predictions) of each output."""
    shifts = []
    for scores, targets in zip(rows.raw_scores.T, rows.targets.T, strict=True):
        # Both sums are relative to their largest term, so that they cannot overflow.
        max_score = compute_min_max(scores, rows.context)[1]
        max_target = compute_min_max(targets, rows.context)[1]
        predicted_total = sum_values(exp_array(scores - max_score) * rows.weights, rows.context)
        target_total = sum_values(targets / max_target * rows.weights, rows.context)
        shifts.append(log(target_total / predicted_total) + (log(max_target) - max_score))
    return np.array(shifts)


# --- Quantile loss ---


def _compute_residuals(rows: _ScoredRows, shift: FloatArray | float, loss: Loss) -> FloatArray:
    """Return the targets minus the shifted predictions, with shape (n_outputs, n_rows)."""
    scores = rows.raw_scores + shift
    predictions = np.sort(scores, axis=1) if loss.link == "sorted" else scores
    return np.ascontiguousarray((rows.targets - predictions).T)


def _compute_coverage(rows: _ScoredRows, shift: FloatArray | float, loss: Loss) -> FloatArray:
    """Return the weighted fraction of the targets below each output's shifted predictions.

    Targets that equal the prediction count on the side that brings it nearest to the quantile.
    """
    residuals = _compute_residuals(rows, shift, loss)
    lower, upper = (
        [compute_mean(mask.astype(np.float64), rows.weights, rows.context) for mask in masks]
        for masks in (residuals < 0, residuals <= 0)
    )
    return loss.quantiles.clip(lower, upper)


def _solve_quantile_shift(rows: _ScoredRows, levels: FloatArray, loss: Loss) -> FloatArray:
    """Return the shift at which the coverage of `rows` equals `levels`."""
    weights = SampleWeights.from_array(rows.weights, len(rows.weights), rows.context)
    shift = np.zeros(loss.n_outputs)
    for _ in range(QUANTILE_CALIBRATION_ITERATIONS if loss.link == "sorted" else 1):
        residuals = _compute_residuals(rows, shift, loss)
        shift += compute_output_quantiles(residuals, weights, levels, rows.context)
    return shift


def _estimate_quantile_shift(rows: _ScoredRows, levels: FloatArray, loss: Loss) -> FloatArray:
    """Return the shift at which new rows, distributed as `rows`, have the coverage `levels`.

    The correction of the coverage is shrunk by the positive-part James-Stein estimator. An error
    within one standard error gives no shift, so a small validation set does not add its noise.
    """
    n_rows, coverage = _count_effective_rows(rows), _compute_coverage(rows, 0.0, loss)
    error, variance = levels - coverage, loss.quantiles * (1 - loss.quantiles) / n_rows
    correction = error * (1 - variance / np.maximum(error * error, variance))
    levels = coverage + correction
    # A new value is below the k-th smallest of n with probability k / (n + 1), not (k - 0.5) / n.
    levels = (levels + (levels - 0.5) / n_rows).clip(0, 1)
    return np.where(correction == 0, 0.0, _solve_quantile_shift(rows, levels, loss))


def _count_effective_rows(rows: _ScoredRows) -> float:
    """Return the total of integer weights, which are counts, or else Kish's effective size."""
    weights = SampleWeights.from_array(rows.weights, len(rows.weights), rows.context)
    if weights.values is None or weights.are_integers:
        return weights.total
    return weights.total * weights.total / sum_values(weights.values * weights.values, rows.context)
