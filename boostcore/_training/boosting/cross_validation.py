"""The training behind `boostcore.cross_validate`.

X is binned once, the user's `cv` divides the binned rows, and a `FoldEnsemble` trains all folds in
one training loop. Unlike the auto preset's k-fold plan, the models of the folds stay separate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.raw_input import RawInput
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._training.boosting.class_balance import ClassBalance, shift_base_score
from boostcore._training.boosting.config import LearnerConfig, build_learner_config
from boostcore._training.boosting.evaluator import ScoringEstimatorFactory
from boostcore._training.boosting.fold_ensemble import FoldEnsemble
from boostcore._training.boosting.params import BoostingParams
from boostcore._training.boosting.pilot import resolve_config_with_pilot
from boostcore._training.boosting.problem import prepare_boosting_problem
from boostcore._training.boosting.resume_state import ResumeState
from boostcore._training.deadline import Deadline
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.training_data import BinnedData
from boostcore._training.training_loop import TrainingLoop
from boostcore._training.validation.cv_splitter import (
    USER_CV_DESCRIPTION,
    is_fold_count,
    make_cv_folds,
    plan_cv_folds,
)
from boostcore._training.validation.kfold import Fold
from boostcore._training.validation.plan import INTERNAL_SET_NAME, UserValidation, split_folds
from boostcore._typing import FloatArray
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainedFolds:
    """The models of a cross-validation, truncated to the best round, and their results."""

    models: list[Model]
    scores: dict[str, FloatArray]  # each metric, of shape (n_folds, n_rounds)
    best_round: int
    predictions: FloatArray  # out-of-fold, by input row
    resume_state: ResumeState  # of the first fold


def train_cv_folds(
    params: BoostingParams,
    inputs: FitInputs,
    cv: Any,
    make_scoring_estimator: ScoringEstimatorFactory,
    explicit_params: Mapping[str, Any],
) -> TrainedFolds:
    """Train one model per fold of `cv`. Early stopping is on unless `params` disables it."""
    if params.preset == "best":
        raise ValueError(
            "boostcore.cross_validate trains one model per fold, so it does not support "
            "preset='best'. Use sklearn.model_selection.cross_validate."
        )
    deadline = Deadline(params.time_limit)
    problem, data, _ = prepare_boosting_problem(params, inputs, track_input_rows=True)
    if is_fold_count(cv):
        folds, description = plan_cv_folds(
            cv,
            data,
            params.is_classification,
            params.seed,
            detects_order=params.detects_row_order,
        )
    else:
        folds = _make_user_folds(cv, data, inputs, params.is_classification)
        description = USER_CV_DESCRIPTION
    splits = split_folds(data, folds)
    # Each fold is configured like a fit on its training rows, with its test rows as X_val.
    plan = UserValidation(early_stopping=bool(params.early_stopping))

    def configure_fold(train: BinnedData) -> LearnerConfig:
        config = resolve_config_with_pilot(
            params,
            problem,
            train,
            plan,
            make_scoring_estimator,
            is_incremental=False,
            deadline=deadline,
        )
        return build_learner_config(config, problem, train)

    configs = [configure_fold(split.train) for split in splits]
    loop_config = configs[0].boosting
    with ThreadPool(max(config.n_threads for config in configs)) as thread_pool:
        ensemble = FoldEnsemble(
            configs, splits, inputs.X, make_scoring_estimator, thread_pool, parallel_folds=False
        )
        loop = TrainingLoop(ensemble, loop_config.early_stopping)
        loop.run(loop_config.resolved_params.n_estimators, params.verbose, deadline=deadline)

    scores = {name: ensemble.collect_fold_metric(name) for name in loop.build_history()}
    if plan.early_stopping:
        best_round = loop.n_retained_rounds
    else:
        metric = ensemble.stopping_metric
        best_round = int(np.nanargmin(metric.sign * scores[metric.name].mean(axis=0))) + 1
    models = [
        ensemble.build_fold_model(
            index, best_round, {name: values[index].copy() for name, values in scores.items()}
        )
        for index in range(len(splits))
    ]
    test_sets = [split.validation_sets[INTERNAL_SET_NAME] for split in splits]
    if plan.early_stopping and (balance := problem.class_balance):
        models = _apply_class_shifts(models, test_sets, balance, params.n_jobs)
    resume_state = loop_config.build_resume_state(plan, explicit_params)
    return TrainedFolds(
        models=models,
        scores=scores,
        best_round=best_round,
        predictions=_predict_out_of_fold(models, test_sets, params.n_jobs),
        resume_state=replace(resume_state, validation_plan=description),
    )


def _make_user_folds(cv: Any, data: BinnedData, inputs: FitInputs, stratify: bool) -> list[Fold]:
    """Apply `cv` to the input rows, and convert the folds to indices into `data`.

    The two differ because `data` lacks the rows of weight zero.
    """
    data_indices = np.full(data.n_input_rows, -1)
    data_indices[data.input_row_indices] = np.arange(len(data.targets))
    X = inputs.X if isinstance(inputs.X, BaseDataset) else RawInput.from_input(inputs.X).data
    groups = inputs.qid if inputs.groups is None else inputs.groups
    groups = None if groups is None else np.asarray(groups)
    # A row of weight zero has the index -1, so the splitter sees it with the last row's target.
    y = data.targets[data_indices]
    folds = []
    for input_fold in make_cv_folds(cv, X, y, groups, stratify):
        train, test = data_indices[input_fold.train], data_indices[input_fold.test]
        fold = Fold(train[train >= 0], test[test >= 0])
        if not (len(fold.train) and len(fold.test)):
            raise ValueError("A split of cv has only rows of weight zero on one side.")
        folds.append(fold)
    return folds


def _apply_class_shifts(
    models: list[Model], test_sets: list[BinnedData], balance: ClassBalance, n_jobs: int | None
) -> list[Model]:
    """Shift each model by the out-of-fold scores of the rows that it is not tested on.

    The labels of its own test rows would leak into its predictions of them.
    """
    scores = np.concatenate(
        [
            model.predict_raw(data.X, offset=data.metadata.offset, n_jobs=n_jobs)
            for model, data in zip(models, test_sets, strict=True)
        ]
    )
    rows_by_fold = [np.asarray(data.input_row_indices) for data in test_sets]
    input_rows = np.concatenate(rows_by_fold)
    targets = np.concatenate([data.targets for data in test_sets])
    weights = np.concatenate(
        [np.ones(len(data.targets)) if data.weights is None else data.weights for data in test_sets]
    )
    shifted_models = []
    for model, test_rows in zip(models, rows_by_fold, strict=True):
        rows = np.isin(input_rows, test_rows, invert=True).nonzero()[0]
        shift = balance.fit_shift(scores[rows], targets[rows], weights[rows]) if len(rows) else None
        shifted_models.append(shift_base_score(model, shift))
    return shifted_models


def _predict_out_of_fold(
    models: list[Model], test_sets: list[BinnedData], n_jobs: int | None
) -> FloatArray:
    """Return each input row's mean prediction by the folds that test it, or NaN if none does."""
    n_input_rows = test_sets[0].n_input_rows
    sums, counts = np.zeros(0), np.zeros(n_input_rows)
    for model, data in zip(models, test_sets, strict=True):
        predict = model.predict if model.classes is None else model.predict_proba
        predictions = predict(data.X, offset=data.metadata.offset, n_jobs=n_jobs)
        if not len(sums):
            sums = np.zeros((n_input_rows, *predictions.shape[1:]))
        input_rows = np.asarray(data.input_row_indices)
        np.add.at(sums, input_rows, predictions)
        np.add.at(counts, input_rows, 1)
    return (sums.T / np.where(counts, counts, np.nan)).T
