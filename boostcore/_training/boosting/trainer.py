"""One gradient boosting fit, from the arguments of `fit` to a model.

`BoostingTrainer` runs the steps that the docstring of this package lists. In a distributed fit,
every worker runs the same trainer on its own rows, and all of them build the same model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from boostcore._loss.losses import Loss
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._training.boosting.calibration import Calibrator
from boostcore._training.boosting.config import BoostingConfig, build_learner_config
from boostcore._training.boosting.data_hash import hash_data_rows, hash_training_data
from boostcore._training.boosting.evaluator import ScoringEstimatorFactory
from boostcore._training.boosting.fold_ensemble import FoldEnsemble
from boostcore._training.boosting.learner import BoostingLearner
from boostcore._training.boosting.params import BoostingParams
from boostcore._training.boosting.pilot import resolve_config_with_pilot
from boostcore._training.boosting.problem import BoostingProblem, prepare_boosting_problem
from boostcore._training.boosting.resume_state import DataHash, LoopState, ResumeState
from boostcore._training.boosting.scoring import requires_all_classes
from boostcore._training.boosting.warm_start import extract_records
from boostcore._training.deadline import NO_DEADLINE, Deadline
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.kernels.resample import derive_child_seed
from boostcore._training.training_data import BinnedData
from boostcore._training.training_loop import EarlyStoppingConfig, RoundCallback, TrainingLoop
from boostcore._training.validation.plan import (
    DataSplit,
    Holdout,
    KFold,
    ValidationPlan,
    describe_plan,
    split_training_data,
)
from boostcore._training.validation.planner import ValidationRequest, select_validation_plan
from boostcore._typing import FloatArray
from boostcore.model import Model


@dataclass(frozen=True, slots=True, kw_only=True)
class FitRequest:
    """Everything that an estimator passes to a trainer."""

    params: BoostingParams
    inputs: FitInputs
    validation_inputs: Mapping[str, FitInputs] = field(default_factory=dict)
    # The model to add rounds to: the fitted model in a warm start, and otherwise `init_model`.
    initial_model: Model | None = None
    resume_state: ResumeState | None = None  # of the previous fit, in a warm start
    # Whether `fit` received `init_model`, whose rounds do not count toward `n_estimators`.
    has_init_model: bool = False
    is_resumable: bool = False  # whether a warm start or a checkpoint may continue this fit
    checkpoint_params: Mapping[str, str] | None = None  # for `ResumeState`
    # The estimator's parameters that differ from their defaults, for `params_`.
    explicit_params: Mapping[str, Any] = field(default_factory=dict)
    deadline: Deadline = NO_DEADLINE  # of `params.time_limit`

    @property
    def is_incremental(self) -> bool:
        """Whether the fit continues a model or may be continued.

        This disables k-fold validation, refitting and target encoding.
        """
        return self.is_resumable or self.initial_model is not None


class Trainer(Protocol):
    """What an estimator needs from a fit that runs in this process or on a cluster."""

    @property
    def n_rounds(self) -> int:
        """The maximum number of rounds, initial rounds included."""

    @property
    def n_initial_rounds(self) -> int:
        """The number of rounds of the initial model."""

    @property
    def resume_state(self) -> ResumeState:
        """The state to store with the model, for a later warm start."""

    @property
    def has_new_rounds(self) -> bool:
        """Whether `build_model` would include a round from this fit."""

    def train(self, callback: RoundCallback | None = None) -> None:
        """Train all rounds."""

    def build_model(self, *, is_final: bool) -> Model:
        """Return the model of the rounds so far, truncated to the best round if `is_final`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PreparedFit:
    """The binned and split rows of a fit, and its resolved configuration."""

    problem: BoostingProblem
    config: BoostingConfig
    plan: ValidationPlan
    splits: list[DataSplit]
    data_hash: DataHash
    deadline: Deadline  # shared by all workers


def _prepare_fit(
    request: FitRequest, make_scoring_estimator: ScoringEstimatorFactory
) -> PreparedFit:
    """Bin and split the rows. A split is a copy, and the result keeps no other copy of the bins."""
    problem, train, validation_sets = prepare_boosting_problem(
        request.params, request.inputs, request.validation_inputs, _remove_calibration(request)
    )
    data_hash = _check_checkpoint_data(request, train)
    plan = select_validation_plan(build_validation_request(request, problem.loss, train), train)
    config = resolve_config_with_pilot(
        request.params,
        problem,
        train,
        plan,
        make_scoring_estimator,
        is_incremental=request.is_incremental,
        deadline=request.deadline,
    )
    return PreparedFit(
        problem=problem,
        config=config,
        plan=plan,
        splits=split_training_data(train, plan, validation_sets),
        data_hash=data_hash,
        deadline=request.deadline.share(train.context),
    )


class BoostingTrainer:
    """The `Trainer` that runs in this process. Its constructor does everything but the rounds.

    `make_scoring_estimator` creates the estimator that scorers receive. The members of a portfolio
    pass `prepared`, because they share one binning and one validation plan.
    """

    def __init__(
        self,
        request: FitRequest,
        make_scoring_estimator: ScoringEstimatorFactory,
        prepared: PreparedFit | None = None,
    ) -> None:
        self._request, self._make_scoring_estimator = request, make_scoring_estimator
        self._final_model: Model | None = None  # set once all rounds are trained
        prepared = prepared or _prepare_fit(request, make_scoring_estimator)
        self._problem, self._config = prepared.problem, prepared.config
        self._deadline = prepared.deadline
        plan, splits, data_hash = prepared.plan, prepared.splits, prepared.data_hash
        has_all_data = _has_all_data(request, data_hash)
        self.is_refit_pending = isinstance(plan, Holdout) and plan.refit
        self._refit_description = describe_plan(plan)
        if isinstance(plan, Holdout):  # the description is true also if the refit does not complete
            plan = replace(plan, refit=False)
        self._calibrator = Calibrator(
            request.params,
            self._problem,
            plan,
            splits,
            request.inputs,
            request.validation_inputs,
            previous_shift=_get_previous_shift(request),
            has_all_data=has_all_data,
        )

        self._learner: BoostingLearner | FoldEnsemble
        if isinstance(plan, KFold):
            self._learner, self._thread_pool = self._build_fold_ensemble(splits)
            validation_hash = None
        else:
            self._learner, self._thread_pool = self._build_learner(splits[0])
            validation_hash = next(map(hash_data_rows, splits[0].validation_sets.values()), None)
        self.training_loop, loop_state = self._build_training_loop(validation_hash)
        self._check_new_data_is_used(data_hash)
        self.resume_state = replace(
            self._config.build_resume_state(plan, request.explicit_params),
            loop_state=loop_state,
            data_hash=data_hash,
            has_all_data=has_all_data,
            checkpoint_params=request.checkpoint_params,
        )

    @property
    def n_initial_rounds(self) -> int:
        """The number of rounds of the initial model."""
        initial_model = self._problem.initial_model
        return 0 if initial_model is None else initial_model.n_rounds

    @property
    def n_rounds(self) -> int:
        """The maximum number of rounds, initial rounds included."""
        n_estimators = self._config.resolved_params.n_estimators
        return n_estimators + (self._n_init_model_rounds if self._request.has_init_model else 0)

    @property
    def has_new_rounds(self) -> bool:
        """Whether this fit has completed a round."""
        return len(self.training_loop.records) > self.n_initial_rounds

    def train(self, callback: RoundCallback | None = None) -> None:
        """Train the rounds, and then refit on all rows if the validation plan says so."""
        self.train_rounds(callback)
        if self.is_refit_pending and not self._deadline.has_passed():
            self.release_learner()
            # Binning X again costs less than keeping a second copy of the bins until now.
            _, train, _ = prepare_boosting_problem(self._request.params, self._request.inputs)
            self.refit_on_all_rows(DataSplit(train=train, validation_sets={}))

    def train_rounds(self, callback: RoundCallback | None) -> None:
        """Train the rounds on the splits of the validation plan, and calibrate the model."""
        verbose = self._request.params.verbose
        with self._thread_pool:
            self.training_loop.run(self.n_rounds, verbose, callback, self._deadline)
        model = self.build_model(is_final=True)
        self._set_final_model(self._calibrator.calibrate(model, self._learner), model)

    def get_validation_scores(self) -> list[FloatArray]:
        """Return the learner's own arrays of raw scores, by split and then by validation set."""
        return self._learner.get_validation_scores()

    def release_learner(self) -> None:
        """Free the memory of `train_rounds`, except for the model."""
        del self._learner, self.training_loop.learner

    def refit_on_all_rows(self, split: DataSplit) -> None:
        """Train the best number of rounds again, with the holdout rows. The history is kept.

        If the refit is interrupted or reaches the deadline, the holdout model remains the result.
        """
        holdout_model = self.build_model(is_final=True)
        config = build_learner_config(self._config, self._problem, split.train)
        with ThreadPool(config.n_threads) as thread_pool:
            learner = BoostingLearner(config, split, {}, self._make_scoring_estimator, thread_pool)
            # A progress bar is shown again, but the lines of an integer `verbose` are not.
            verbose = "auto" if self._request.params.verbose == "auto" else 0
            loop = TrainingLoop(learner, EarlyStoppingConfig())
            loop.run(holdout_model.n_rounds, verbose, deadline=self._deadline)
        if len(loop.records) < holdout_model.n_rounds:
            return
        model = learner.build_model(holdout_model.n_rounds, holdout_model.history)
        self._set_final_model(self._calibrator.calibrate_refit(model, split.train), model)
        self.resume_state = replace(self.resume_state, validation_plan=self._refit_description)
        self.is_refit_pending = False

    def build_model(self, *, is_final: bool) -> Model:
        """Return the model of the rounds so far, truncated to the best round if `is_final`."""
        if self._final_model is not None:
            return self._final_model
        loop = self.training_loop
        n_rounds = loop.n_retained_rounds if is_final else len(loop.records)
        return self._learner.build_model(n_rounds, loop.build_history())

    @property
    def _previous_loop_state(self) -> LoopState | None:
        resume_state = self._request.resume_state
        return None if resume_state is None else resume_state.loop_state

    @property
    def _n_init_model_rounds(self) -> int:
        """The rounds that came from `init_model`, in this fit or in the one that it continues."""
        previous = self._previous_loop_state
        return self.n_initial_rounds if previous is None else previous.n_init_model_rounds

    def _check_new_data_is_used(self, data_hash: DataHash) -> None:
        """Raise ValueError for a warm start on other data that has no round left to train."""
        state = self._request.resume_state
        if state is None or state.data_hash in (None, data_hash):
            return
        if self.n_rounds == self.n_initial_rounds:
            raise ValueError(
                f"warm_start cannot learn from the new data: all n_estimators={self.n_rounds} "
                "rounds are already fitted, on other rows, targets or weights. Raise n_estimators "
                "to add rounds, or set warm_start=False to train from the start."
            )

    def _build_learner(self, split: DataSplit) -> tuple[BoostingLearner, ThreadPool]:
        config = build_learner_config(self._config, self._problem, split.train)
        # A holdout set has no inputs of its own: its rows come from the training X.
        validation_X = {
            name: self._request.validation_inputs.get(name, self._request.inputs).X
            for name in split.validation_sets
        }
        thread_pool = ThreadPool(config.n_threads)
        learner = BoostingLearner(
            config, split, validation_X, self._make_scoring_estimator, thread_pool
        )
        return learner, thread_pool

    def _build_fold_ensemble(self, splits: list[DataSplit]) -> tuple[FoldEnsemble, ThreadPool]:
        config, problem = self._config, self._problem
        fold_configs = [
            build_learner_config(
                replace(config, seed=derive_child_seed(config.seed, index)), problem, split.train
            )
            for index, split in enumerate(splits)
        ]
        # A custom loss function may not be thread-safe.
        is_parallel = problem.loss.custom_function is None
        thread_pool = ThreadPool(
            resolve_n_threads(config.n_jobs, len(splits)) if is_parallel else 1
        )
        ensemble = FoldEnsemble(
            fold_configs,
            splits,
            self._request.inputs.X,
            self._make_scoring_estimator,
            thread_pool,
            parallel_folds=True,
        )
        return ensemble, thread_pool

    def _build_training_loop(self, validation_hash: int | None) -> tuple[TrainingLoop, LoopState]:
        if self.n_rounds < self.n_initial_rounds:
            raise ValueError(
                f"n_estimators is {self.n_rounds}, but warm_start keeps the "
                f"{self.n_initial_rounds} rounds that are already fitted."
            )
        metric, previous = self._learner.stopping_metric, self._previous_loop_state
        # Early stopping continues only if it monitors the same metric on the same rows.
        baseline = None
        if (
            previous is not None
            and previous.stopping_metric == metric
            and previous.validation_hash == validation_hash
        ):
            baseline = previous.baseline
        initial_model = self._problem.initial_model
        initial_records = [] if initial_model is None else extract_records(initial_model)
        loop = TrainingLoop(self._learner, self._config.early_stopping, initial_records, baseline)
        return loop, LoopState(
            n_init_model_rounds=self._n_init_model_rounds,
            stopping_metric=metric,
            validation_hash=validation_hash,
            baseline=loop.baseline,
        )

    def _set_final_model(self, calibrated: Model, uncalibrated: Model) -> None:
        base = None if calibrated is uncalibrated else uncalibrated.base
        resume_state = replace(self.resume_state, uncalibrated_base=base)
        self._final_model, self.resume_state = calibrated, resume_state


def _remove_calibration(request: FitRequest) -> Model | None:
    """Return the initial model, with the base score on which a resumed fit trained its trees."""
    model, state = request.initial_model, request.resume_state
    if model is None or state is None or state.uncalibrated_base is None:
        return model
    return replace(model, base=state.uncalibrated_base)


def _get_previous_shift(request: FitRequest) -> FloatArray | None:
    """Return the shift that `_remove_calibration` removes."""
    model, state = request.initial_model, request.resume_state
    if model is None or state is None or state.uncalibrated_base is None:
        return None
    return np.subtract(model.base, state.uncalibrated_base)


def _has_all_data(request: FitRequest, data_hash: DataHash) -> bool:
    """Return whether the initial model, if there is one, is known to come from the same data."""
    state = request.resume_state
    if request.initial_model is None:
        return True
    return state is not None and state.has_all_data and state.data_hash == data_hash


def build_validation_request(
    request: FitRequest, loss: Loss, train: BinnedData
) -> ValidationRequest:
    """Return what the validation planner needs to know about the fit."""
    params = request.params
    return ValidationRequest(
        early_stopping=params.early_stopping,
        validation_fraction=params.validation_fraction,
        validation_split=params.validation_split,
        has_validation_sets=bool(request.validation_inputs),
        stratify=params.is_classification,
        seed=params.seed,
        detects_row_order=params.detects_row_order,
        uses_auto_preset=params.preset != "plain",
        has_auto_n_estimators=params.has_auto_n_estimators,
        is_incremental=request.is_incremental,
        n_outputs=loss.n_outputs,
        n_events=loss.count_events(train.targets, train.context),
        requires_all_classes=requires_all_classes(params.scoring),
    )


def _check_checkpoint_data(request: FitRequest, train: BinnedData) -> DataHash:
    """Return the hash of the training data. It must match that of a resumed checkpoint."""
    data_hash, state = hash_training_data(train), request.resume_state
    if state is not None and state.required_data_hash not in (None, data_hash):
        raise ValueError(
            "The checkpoint was written for other rows, bins, targets or weights. Delete its file "
            "to train from the start, or pass boostcore.load(path) as init_model."
        )
    return data_hash
