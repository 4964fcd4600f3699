"""A complete AdaBoost fit, from the arguments of `fit` to a fitted ensemble."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.config import ExecutionConfig
from boostcore._data.inputs.weights import SampleWeights
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.model import ADABOOST_NO_CHANGE_ROUNDS
from boostcore._thresholds.speed import (
    ADABOOST_ELEMENTS_PER_THREAD,
    ADABOOST_MAX_COST_DEPTH,
    ADABOOST_SPLIT_SEARCH_COST_ROWS,
)
from boostcore._training.adaboost.algorithms import AdaBoostAlgorithm, AdaBoostR2, Samme, SammeR
from boostcore._training.adaboost.external_ensemble import BoostedEstimators
from boostcore._training.adaboost.kernels.reweight import R2Loss
from boostcore._training.adaboost.learner import AdaBoostLearner
from boostcore._training.adaboost.params import AdaBoostParams
from boostcore._training.adaboost.weak_learners import (
    ExternalWeakLearner,
    TreeWeakLearner,
    WeightedBootstrap,
)
from boostcore._training.bootstrap import get_default_sample_size, sort_rows_by_hash
from boostcore._training.external.base_estimators import accepts_sample_weight
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.seeds import resolve_seed
from boostcore._training.single_tree import sort_rows_by_class
from boostcore._training.training_data import TargetSpec, TrainingData, prepare_training_data
from boostcore._training.training_loop import EarlyStoppingConfig, TrainingLoop
from boostcore._training.tree_params import TreeParams
from boostcore._training.validation.plan import (
    configure_early_stopping,
    describe_plan,
    split_training_data,
)
from boostcore._training.validation.planner import ValidationRequest, select_validation_plan
from boostcore._typing import FloatArray
from boostcore.model import Model


def fit_adaboost(
    params: AdaBoostParams,
    base_estimator: Any,
    tree_params: TreeParams | None,
    inputs: FitInputs,
    validation_inputs: Mapping[str, FitInputs],
    *,
    is_classification: bool,
) -> tuple[Model | BoostedEstimators, FloatArray, str]:
    """Return the ensemble, the final sample weight of each input row, and `validation_plan_`.

    `tree_params` are the parameters of `base_estimator`, or None if it is an external estimator.
    """
    if len(validation_inputs) > 1:
        raise ValueError(
            f"AdaBoost accepts one validation set, but X_val has {len(validation_inputs)}."
        )
    binning = None
    if tree_params is not None:
        binning = tree_params.resolve_binning(params.max_bins, params.categorical_features)
    train, validation_sets, classes = prepare_training_data(
        inputs,
        TargetSpec(is_classification=is_classification),
        binning,
        ExecutionConfig(n_jobs=params.n_jobs, verbose=params.verbose),
        validation_inputs=validation_inputs,
        track_input_rows=True,
    )
    seed = resolve_seed(params.random_state)
    train, validation, stopping_config, validation_plan = _split_validation_set(
        params, train, validation_sets, seed, stratify=is_classification
    )
    uses_bootstrap = params.resample or not accepts_sample_weight(base_estimator)
    max_useful_threads = 0.0
    if tree_params is not None:
        if uses_bootstrap:
            train = sort_rows_by_hash(train, is_classification=is_classification)
        elif is_classification:
            train = sort_rows_by_class(train)
        max_useful_threads = _estimate_useful_threads(train.X, tree_params.max_depth)
    n_rows = len(train.targets)
    weights = SampleWeights.from_array(train.weights, n_rows)
    algorithm = _select_algorithm(
        params, classes, weights.n_effective_rows, is_external=tree_params is None
    )

    with ThreadPool(resolve_n_threads(params.n_jobs, max_useful_threads)) as thread_pool:
        bootstrap = None
        if uses_bootstrap:
            bootstrap = WeightedBootstrap(n_rows, get_default_sample_size(weights), thread_pool)
        weak_learner: TreeWeakLearner | ExternalWeakLearner
        if tree_params is None:
            weak_learner = ExternalWeakLearner(
                base_estimator,
                train,
                weights,
                classes,
                bootstrap,
                uses_probabilities=algorithm.uses_probabilities,
            )
        else:
            weak_learner = TreeWeakLearner(
                tree_params, train, weights, classes, bootstrap, thread_pool
            )
        learner = AdaBoostLearner(
            weak_learner,
            algorithm,
            train,
            weights,
            validation,
            thread_pool,
            early_stopping=stopping_config.n_iter_no_change is not None,
            seed=seed,
        )
        loop = TrainingLoop(learner, stopping_config)
        loop.run(params.n_estimators, params.verbose)

    n_rounds, history = loop.n_retained_rounds, loop.build_history()
    final_weights = learner.release_sample_weights()
    # Free the per-row arrays before the weights are copied into input order, for peak memory.
    del learner, loop
    ensemble: Model | BoostedEstimators
    if isinstance(weak_learner, ExternalWeakLearner):
        ensemble = BoostedEstimators(
            estimators=weak_learner.estimators[:n_rounds],
            classes=classes,
            algorithm=algorithm,
            history=history,
        )
    else:
        ensemble = Model(
            schema=train.X.schema,
            trees=weak_learner.collector.release_trees(n_rounds),
            trees_per_round=1,
            base=(0.0,) * algorithm.n_outputs,
            link=algorithm.link,
            classes=classes,
            history=history,
            combining="sum" if is_classification else "median",
            tree_weights=None if is_classification else history["alpha"][:n_rounds],
        )
    return ensemble, train.scatter_to_input_rows(final_weights, 0.0), validation_plan


def _split_validation_set(
    params: AdaBoostParams,
    train: TrainingData[Any],
    validation_sets: dict[str, TrainingData[Any]],
    seed: int,
    *,
    stratify: bool,
) -> tuple[TrainingData[Any], TrainingData[Any] | None, EarlyStoppingConfig, str]:
    """Return the training and validation sets, when to stop, and a description of the plan."""
    request = ValidationRequest(
        early_stopping=params.early_stopping,
        validation_fraction=params.validation_fraction,
        has_validation_sets=bool(validation_sets),
        stratify=stratify,
        seed=seed,
    )
    plan = select_validation_plan(request, train)
    (split,) = split_training_data(train, plan, validation_sets)
    stopping_config = configure_early_stopping(
        plan,
        validation_every=params.validation_every,
        n_iter_no_change=(
            ADABOOST_NO_CHANGE_ROUNDS
            if params.n_iter_no_change == "auto"
            else params.n_iter_no_change
        ),
        tol=params.tol,
    )
    validation = next(iter(split.validation_sets.values()), None)
    return split.train, validation, stopping_config, describe_plan(plan)


def _estimate_useful_threads(X: BinnedMatrix, max_depth: int | None) -> float:
    """Estimate the work of a round as one pass over X and one split search per tree level."""
    depth = min(max_depth or ADABOOST_MAX_COST_DEPTH, ADABOOST_MAX_COST_DEPTH)
    n_elements = X.n_stored_elements * (1 + ADABOOST_SPLIT_SEARCH_COST_ROWS / X.n_rows) * depth
    return n_elements / ADABOOST_ELEMENTS_PER_THREAD


def _select_algorithm(
    params: AdaBoostParams,
    classes: NDArray[Any] | None,
    n_effective_rows: float,
    *,
    is_external: bool,
) -> AdaBoostAlgorithm:
    learning_rate = float(params.learning_rate)
    if classes is None:
        return AdaBoostR2(learning_rate=learning_rate, loss=R2Loss[params.loss.upper()])
    if params.algorithm == "real":
        return SammeR(
            learning_rate=learning_rate,
            n_classes=len(classes),
            n_effective_rows=n_effective_rows,
            uses_step_halving=is_external,
        )
    return Samme(
        learning_rate=learning_rate, n_classes=len(classes), n_effective_rows=n_effective_rows
    )
