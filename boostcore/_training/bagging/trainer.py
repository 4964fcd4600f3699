"""A complete bagging or forest fit, from the arguments of `fit` to a fitted ensemble."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.config import ExecutionConfig
from boostcore._data.inputs.groups import encode_groups
from boostcore._model.tree_merging import concatenate_trees
from boostcore._runtime.parallel_policy import limit_threads
from boostcore._training.bagging.bag_sampler import BagSampler
from boostcore._training.bagging.external_ensemble import BaggedEstimators, fit_bagged_estimators
from boostcore._training.bagging.forest import grow_forest
from boostcore._training.bagging.out_of_bag import OutOfBagResult, score_out_of_bag
from boostcore._training.bagging.params import BaggingParams
from boostcore._training.bootstrap import sort_rows_by_hash
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.training_data import TargetSpec, TrainingData, prepare_training_data
from boostcore._training.tree_params import TreeParams
from boostcore._training.validation.row_units import find_row_units
from boostcore._typing import IndexArray
from boostcore.model import Model

type BaggedEnsemble = Model | BaggedEstimators


@dataclass(frozen=True, slots=True, kw_only=True)
class BaggingState:
    """The result of a fit, which is also the input of a warm start."""

    ensemble: BaggedEnsemble
    bag_samplers: tuple[BagSampler, ...]  # one for the first fit, and one for each warm start
    # SHA-256 of the training data. None once a warm start has used data that may differ, because
    # the out-of-bag rows of the previous estimators are then unknown.
    data_hash: bytes | None
    last_input_hash: bytes | None  # see `_hash_inputs`; None in pickles of earlier releases
    has_tail_bins: bool  # of `BinningConfig`; False if an earlier release began the fit
    # False if an earlier release began the fit, so that its scores remain comparable.
    has_weighted_scores: bool
    out_of_bag: OutOfBagResult | None


def fit_bagging(
    params: BaggingParams,
    base_estimator: Any,
    tree_params: TreeParams | None,
    inputs: FitInputs,
    previous_state: BaggingState | None,
    *,
    is_classification: bool,
) -> BaggingState:
    """Fit `params.n_estimators` estimators, counting those of `previous_state`.

    `tree_params` are the parameters of `base_estimator`, or None if it is an external estimator.
    """
    previous_ensemble = None if previous_state is None else previous_state.ensemble
    estimator_indices = _get_new_estimator_indices(params, previous_ensemble)
    is_external = tree_params is None
    if previous_state and isinstance(previous_ensemble, BaggedEstimators) != is_external:
        raise ValueError("warm_start cannot mix boostcore's trees with other estimators.")
    uses_soft_voting = is_classification and _resolve_soft_voting(params.voting, base_estimator)
    target_spec = TargetSpec(
        is_classification=is_classification, allows_single_class=True, allows_multiple_targets=True
    )
    binning, has_tail_bins = None, previous_state is None or previous_state.has_tail_bins
    if tree_params is not None:
        binning = tree_params.resolve_binning(params.max_bins, params.categorical_features)
        binning = replace(binning, has_tail_bins=has_tail_bins)
    train, _, classes = prepare_training_data(
        inputs,
        target_spec,
        binning,
        ExecutionConfig(n_jobs=params.n_jobs, verbose=params.verbose),
        class_weight=params.class_weight,
        schema=None if previous_ensemble is None else previous_ensemble.schema,
        known_classes=None if previous_ensemble is None else previous_ensemble.classes,
        track_input_rows=True,
    )
    if previous_ensemble is not None:
        _check_same_targets(previous_ensemble, train, classes)
    if not is_external:
        train = sort_rows_by_hash(train, is_classification=is_classification)
    if train.X.n_columns is None and params.features_per_estimator is not None:
        raise ValueError("max_features and bootstrap_features require a two-dimensional X.")
    unit_ids = _find_unit_ids(params, train)
    sampler = BagSampler.from_params(params, train, unit_ids, estimator_indices)
    data_hash: bytes | None
    data_hash = _hash_training_data(train)
    input_hash = _hash_inputs(train, data_hash)
    if previous_state:
        is_same_input = (
            data_hash == previous_state.data_hash
            if previous_state.last_input_hash is None
            else input_hash == previous_state.last_input_hash
        )
        if not estimator_indices and not is_same_input:
            raise ValueError(
                f"X, y or the weights differ from those of the previous fit, but warm_start keeps "
                f"all n_estimators={params.n_estimators} estimators, so none would learn from "
                "them. Increase n_estimators, or set warm_start=False."
            )
        # For external estimators X is not binned or hashed, so equal hashes prove nothing.
        if is_external or data_hash != previous_state.data_hash:
            data_hash = None
    if params.oob_score and not sampler.subsamples_rows:
        raise ValueError("oob_score requires out-of-bag rows: set bootstrap=True or max_samples.")
    if params.oob_score and data_hash is None:
        raise ValueError(
            "After a warm start, oob_score requires boostcore's trees and the same rows."
        )

    ensemble: BaggedEnsemble
    if tree_params is None:
        ensemble = fit_bagged_estimators(
            params, base_estimator, train, classes, sampler, uses_soft_voting=uses_soft_voting
        )
    else:
        ensemble = Model(
            schema=train.X.schema,
            trees=grow_forest(params, tree_params, train, classes, sampler),
            trees_per_round=1,
            base=(0.0,) * (train.targets[0].size if classes is None else len(classes)),
            link="shares" if is_classification else "identity",
            classes=classes,
            combining="mean",
        )
    samplers: tuple[BagSampler, ...] = (sampler,)
    if previous_state:
        ensemble = _concatenate_ensembles(previous_state.ensemble, ensemble)
        samplers = (*previous_state.bag_samplers, sampler)
    out_of_bag = None
    has_weighted_scores = previous_state is None or previous_state.has_weighted_scores
    if params.oob_score:
        metric = params.oob_score if callable(params.oob_score) else None
        if not has_weighted_scores:
            train = replace(train, weights=None, class_weighting=None)
        out_of_bag = score_out_of_bag(ensemble, train, unit_ids, samplers, metric, params.n_jobs)
    return BaggingState(
        ensemble=ensemble,
        bag_samplers=samplers,
        data_hash=data_hash,
        last_input_hash=input_hash,
        has_tail_bins=has_tail_bins,
        has_weighted_scores=has_weighted_scores,
        out_of_bag=out_of_bag,
    )


def _find_unit_ids(params: BaggingParams, train: TrainingData[Any]) -> IndexArray:
    """Return an id for each row, which is equal for the rows that are out of bag only together."""
    if not params.bootstrap and params.max_samples is None:
        return np.arange(len(train.targets))  # no row is ever out of bag
    if train.metadata.groups is not None:
        return encode_groups(train.metadata.groups, "groups").astype(np.intp)
    with limit_threads(params.n_jobs):
        return find_row_units(train, detects_order=False).keys.astype(np.intp)


def _get_new_estimator_indices(
    params: BaggingParams, previous_ensemble: BaggedEnsemble | None
) -> range:
    n_fitted = 0 if previous_ensemble is None else previous_ensemble.n_rounds
    if params.n_estimators < n_fitted:
        raise ValueError(
            f"n_estimators is {params.n_estimators}, but warm_start keeps the {n_fitted} "
            "estimators that are already fitted."
        )
    return range(n_fitted, int(params.n_estimators))


def _resolve_soft_voting(voting: str, base_estimator: Any) -> bool:
    has_probabilities = hasattr(base_estimator, "predict_proba")
    if voting == "soft" and not has_probabilities:
        raise ValueError(
            f"voting='soft' requires probabilities, but {type(base_estimator).__name__} has no "
            "predict_proba."
        )
    return has_probabilities and voting != "hard"


def _hash_training_data(train: TrainingData[Any]) -> bytes:
    """Hash the bins, targets, row order and bin edges. Pickles store it, so it must not change."""
    bin_edges = train.X.edges if isinstance(train.X, BinnedMatrix) else ()
    data_hash = hashlib.sha256()
    for array in (train.X.hash_rows(), train.targets, train.input_row_indices, *bin_edges):
        if array is not None:
            data_hash.update(np.ascontiguousarray(array).data)
    return data_hash.digest()


def _hash_inputs(train: TrainingData[Any], data_hash: bytes) -> bytes:
    """Extend `data_hash` with what it does not cover: the weights, and an X that is not binned."""
    input_hash = hashlib.sha256(data_hash)
    if train.weights is not None:
        input_hash.update(np.ascontiguousarray(train.weights).data)
    if not isinstance(train.X, BinnedMatrix):
        input_hash.update(joblib.hash(train.X.data).encode())
    return input_hash.digest()


def _check_same_targets(
    previous_ensemble: BaggedEnsemble, train: TrainingData[Any], classes: NDArray[Any] | None
) -> None:
    if classes is not None:
        previous_labels = set(np.asarray(previous_ensemble.classes).tolist())
        if new_labels := [label for label in classes.tolist() if label not in previous_labels]:
            raise ValueError(
                "warm_start requires y to have the same classes as the previous fit, or some of "
                f"them, but it has the new class {new_labels[0]!r}."
            )
    elif isinstance(previous_ensemble, Model):
        n_targets, n_previous_targets = train.targets[0].size, len(previous_ensemble.base)
        if n_targets != n_previous_targets:
            raise ValueError(
                f"warm_start requires y to have as many targets as the previous fit, "
                f"{n_previous_targets}, but it has {n_targets}."
            )


def _concatenate_ensembles(first: BaggedEnsemble, second: BaggedEnsemble) -> BaggedEnsemble:
    match first, second:
        case Model(), Model():
            return replace(first, trees=concatenate_trees(first.trees, second.trees))
        case BaggedEstimators(), BaggedEstimators():
            return replace(
                second,
                estimators=first.estimators + second.estimators,
                feature_indices=first.feature_indices + second.feature_indices,
            )
    raise TypeError(f"Cannot concatenate {type(first).__name__} and {type(second).__name__}.")
