"""Estimate how long a fit with a fixed number of rounds can train before it overfits.

A *pilot fit* is a short fit with a high learning rate and early stopping, on a part of the rows.
The best round is about inversely proportional to the rate, so their product, the *useful total
rate*, carries over to the final fit. `auto_preset` derives that fit's values from it.

In a distributed fit, every worker runs the pilot, and gets the same result.
"""

import math
from dataclasses import replace

from boostcore._loss.losses import Loss
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds import model as thresholds
from boostcore._thresholds.portfolio import PILOT_TIME_LIMIT_FRACTION
from boostcore._training.boosting.auto_preset import compute_max_fixed_rate, count_planned_rounds
from boostcore._training.boosting.config import BoostingConfig, build_learner_config, resolve_config
from boostcore._training.boosting.evaluator import ScoringEstimatorFactory
from boostcore._training.boosting.fold_ensemble import FoldEnsemble
from boostcore._training.boosting.params import BoostingParams, resolve_auto
from boostcore._training.boosting.problem import BoostingProblem
from boostcore._training.deadline import Deadline
from boostcore._training.training_data import BinnedData
from boostcore._training.training_loop import TrainingLoop
from boostcore._training.tree_config import clip_value
from boostcore._training.validation.plan import KFold, ValidationPlan, split_training_data
from boostcore._training.validation.planner import ValidationRequest, select_validation_plan


def resolve_config_with_pilot(
    params: BoostingParams,
    problem: BoostingProblem,
    data: BinnedData,
    plan: ValidationPlan,
    make_scoring_estimator: ScoringEstimatorFactory,
    *,
    is_incremental: bool,
    deadline: Deadline,
) -> BoostingConfig:
    """Call `resolve_config`, with the result of a pilot fit if `plan` has no early stopping."""
    rate = None
    if not plan.early_stopping:
        deadline = deadline.share(data.context, PILOT_TIME_LIMIT_FRACTION)
        rate = _estimate_useful_total_rate(params, problem, data, make_scoring_estimator, deadline)
    return resolve_config(
        params, data, problem.loss, plan, is_incremental=is_incremental, useful_total_rate=rate
    )


def _estimate_useful_total_rate(
    params: BoostingParams,
    problem: BoostingProblem,
    data: BinnedData,
    make_scoring_estimator: ScoringEstimatorFactory,
    deadline: Deadline,
) -> float | None:
    """Return the useful total rate, infinity if the fit cannot reach it, or None if unknown."""
    loss, n_rounds = problem.loss, count_planned_rounds(params)
    if not _should_run_pilot(params, problem, data):
        return None
    plan = _select_pilot_plan(params, data, n_rounds, loss)
    if not plan.early_stopping:
        return None
    try:
        splits = split_training_data(data, plan, {})
    except ValueError:  # no row can be held out, for example because all are duplicates
        return None

    final_rate = resolve_auto(params.learning_rate, compute_max_fixed_rate(n_rounds, data, loss))
    pilot_rate = clip_value(
        thresholds.PILOT_RATE_RATIO * final_rate,
        thresholds.PILOT_MIN_LEARNING_RATE,
        thresholds.PILOT_MAX_LEARNING_RATE,
    )
    total_rate_per_round = thresholds.PILOT_TOTAL_RATE_FACTOR * pilot_rate
    max_rounds = min(math.ceil(final_rate * n_rounds / total_rate_per_round), n_rounds)
    pilot_params = replace(
        params,
        n_estimators="auto",
        learning_rate=pilot_rate,
        vector_leaves=resolve_auto(params.vector_leaves, False),  # as in the final fit
        scoring="loss",
        n_iter_no_change="auto",
        tol=0.0,
        validation_every=1,
    )
    config = resolve_config(pilot_params, data, loss, plan, is_incremental=True)
    configs = [build_learner_config(config, problem, split.train) for split in splits]
    with ThreadPool(configs[0].n_threads) as thread_pool:
        ensemble = FoldEnsemble(
            configs, splits, None, make_scoring_estimator, thread_pool, parallel_folds=False
        )
        loop = TrainingLoop(ensemble, config.early_stopping)
        loop.run(max_rounds, verbose=0, deadline=deadline)
    if deadline.has_passed():
        return None
    best_round = loop.n_retained_rounds
    if best_round >= thresholds.PILOT_UNCONVERGED_ROUND_FRACTION * max_rounds:
        return math.inf
    return total_rate_per_round * best_round


def may_run_pilot(params: BoostingParams) -> bool:
    """Return whether a fit without early stopping has enough rounds to need a pilot."""
    return params.preset == "auto" and count_planned_rounds(params) >= thresholds.PLAIN_N_ROUNDS


def _should_run_pilot(params: BoostingParams, problem: BoostingProblem, data: BinnedData) -> bool:
    """Return whether the rounds could overfit, and the preset has a value left to prevent it."""
    is_large = data.n_global_rows > thresholds.PILOT_MAX_SHORT_FIT_ROWS
    return (
        may_run_pilot(params)
        and params.auto_options is None
        and "auto" in (params.learning_rate, params.max_leaf_nodes)
        and (count_planned_rounds(params) > thresholds.PLAIN_N_ROUNDS or not is_large)
        # A custom loss may index its own per-row arrays, so it must receive all rows.
        and problem.loss.custom_function is None
    )


def _select_pilot_plan(
    params: BoostingParams, data: BinnedData, n_rounds: int, loss: Loss
) -> ValidationPlan:
    """Return the plan of a default fit on `data`, with only as many folds as the pilot needs."""
    request = ValidationRequest(
        early_stopping="auto",
        validation_fraction="auto",
        validation_split=params.validation_split,
        has_validation_sets=False,
        stratify=params.is_classification,
        seed=params.seed,
        uses_auto_preset=True,
        has_auto_n_estimators=True,
        n_outputs=loss.n_outputs,
        n_events=loss.count_events(data.targets, data.context),
    )
    plan = select_validation_plan(request, data)
    if not isinstance(plan, KFold):
        return plan
    n_folds = min(
        math.ceil(thresholds.PILOT_VALIDATION_ROWS * len(plan.folds) / data.n_global_rows),
        n_rounds // thresholds.PILOT_ROUNDS_PER_FOLD,
    )
    return replace(plan, folds=plan.folds[:n_folds])
