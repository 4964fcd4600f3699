"""A complete stacking fit: the first layer, and then the final estimator on its meta-features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.weights import scale_to_counts
from boostcore._data.sources.raw_input import RawInput
from boostcore._runtime.parallel_policy import limit_threads
from boostcore._thresholds.model import STACKING_RIDGE_ALPHA_VARIANCE_RATIOS
from boostcore._training.external.groups import route_groups
from boostcore._training.outliers import get_inlier_mask
from boostcore._training.seeds import RandomStateLike, resolve_seed
from boostcore._training.stacking.class_weights import clone_with_class_indices
from boostcore._training.stacking.layers import StackMethod, fit_layer, predict_prefit_layer
from boostcore._training.stacking.shared_dataset import FitKwargs, SharedDataset
from boostcore._training.stacking.stack_folds import make_next_layer_cv, make_stack_folds
from boostcore._typing import FloatArray


@dataclass(frozen=True, slots=True, kw_only=True)
class StackingParams:
    """The constructor's values of a stacking estimator, resolved for its first layer."""

    cv: Any
    holdout_fraction: float | None  # None for cross-validation
    stack_method: str
    passthrough: bool
    has_default_final_estimator: bool  # LogisticRegression or RidgeCV
    has_nested_stack: bool  # whether the final estimator is the stack of the remaining layers
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: int | str


@dataclass(frozen=True, slots=True, kw_only=True)
class FittedStack:
    """The result of `fit_stack`. The lists have one entry per estimator of the first layer."""

    estimators: list[Any]
    stack_methods: list[StackMethod]
    column_counts: list[int]  # number of meta-features
    passthrough_schema: Schema | None  # the columns of X, if `passthrough` is True
    final_estimator: Any
    validation_plan: str  # a description of the rows that train the final estimator


def is_prefit(cv: Any) -> bool:
    """Return whether `cv`, which can also be an array, is "prefit"."""
    return isinstance(cv, str) and cv == "prefit"


def fit_stack(
    params: StackingParams,
    estimators: Mapping[str, Any],
    final_estimator: Any,
    dataset: SharedDataset,
    fit_kwargs: Mapping[str, FitKwargs],
) -> FittedStack:
    """Fit clones of the named `estimators`, and then of `final_estimator`."""
    classes, groups = dataset.classes, dataset.groups
    final_estimator = clone_with_class_indices(final_estimator, classes)
    raw_input = (
        RawInput.from_input(dataset.X, "With passthrough, X") if params.passthrough else None
    )
    stack_methods = [
        StackMethod.from_estimator(
            name, estimator, params.stack_method, classes, is_prefit=is_prefit(params.cv)
        )
        for name, estimator in estimators.items()
    ]

    folds, validation_plan = None, "prefit estimators"
    if is_prefit(params.cv):
        layer = predict_prefit_layer(estimators, stack_methods, dataset)
    else:
        prepared = {
            name: dataset.prepare_estimator(estimator, fit_kwargs[name])
            for name, estimator in estimators.items()
        }
        estimators = {name: estimator for name, (estimator, _) in prepared.items()}
        fit_kwargs = {name: kwargs for name, (_, kwargs) in prepared.items()}
        seed = resolve_seed(params.random_state)
        with limit_threads(params.n_jobs):
            folds, validation_plan = make_stack_folds(
                params.cv, params.holdout_fraction, dataset, estimators.values(), groups, seed
            )
        layer = fit_layer(
            estimators,
            stack_methods,
            dataset,
            fit_kwargs,
            folds,
            refit=not params.holdout_fraction,
            n_jobs=params.n_jobs,
            verbose=params.verbose,
        )

    rows, meta_features, weights = layer.rows, layer.meta_features, dataset.weights
    if params.has_default_final_estimator and classes is None:
        # A few extreme targets or predictions would determine the least-squares coefficients.
        is_inlier = get_inlier_mask(dataset.y[rows], meta_features)
        rows, meta_features = rows[is_inlier], meta_features[is_inlier]
        alphas = _compute_ridge_alphas(dataset.y[rows], None if weights is None else weights[rows])
        final_estimator.set_params(alphas=alphas)
    final_X, passthrough_schema = meta_features, None
    if raw_input is not None:
        passthrough_schema = raw_input.infer_schema()
        final_X = raw_input.take_rows(rows).prepend_columns(meta_features)
    final_kwargs = route_groups(final_estimator, None if groups is None else groups[rows])
    if weights is not None:
        if params.has_default_final_estimator:
            # Small weights would increase the relative strength of its regularization.
            weights = scale_to_counts(weights)
        final_kwargs["sample_weight"] = weights[rows]
    if params.has_nested_stack:
        if folds is None:
            final_estimator.cv = None  # only the first layer is prefit
        else:
            cv_folds = None if params.holdout_fraction else folds
            final_estimator.cv = make_next_layer_cv(params.cv, cv_folds, rows)
    with limit_threads(params.n_jobs):
        final_estimator = final_estimator.fit(final_X, dataset.y[rows], **final_kwargs)
    return FittedStack(
        estimators=layer.estimators,
        stack_methods=stack_methods,
        column_counts=layer.column_counts,
        passthrough_schema=passthrough_schema,
        final_estimator=final_estimator,
        validation_plan=validation_plan,
    )


def _compute_ridge_alphas(y: FloatArray, weights: FloatArray | None) -> FloatArray:
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return np.array(STACKING_RIDGE_ALPHA_VARIANCE_RATIOS) * (variance or 1)
