"""Gradient boosting libraries, configured for the same work, conversion and binning included."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any, Self

import numpy as np

from bench.datasets import TrainTestSplit
from bench.harness import FitFunction, Predictor

N_ROUNDS, LEARNING_RATE, MAX_BINS, L2_REGULARIZATION, MIN_LEAF_ROWS = 100, 0.1, 255, 1.0, 20
QUERY_ROWS = 50  # in a generated ranking task
QUANTIZED = {"use_quantized_grad": True}


@dataclass(frozen=True, slots=True)
class LibraryParams:
    """Equivalent keyword arguments for each library, which override the common settings."""

    boostcore: Mapping[str, Any] = field(default_factory=dict)
    lightgbm: Mapping[str, Any] = field(default_factory=dict)
    xgboost: Mapping[str, Any] = field(default_factory=dict)  # for hessboost too
    n_leaves: int = 31

    def merge_with(self, other: Self) -> Self:
        return replace(
            self,
            boostcore={**self.boostcore, **other.boostcore},
            lightgbm={**self.lightgbm, **other.lightgbm},
            xgboost={**self.xgboost, **other.xgboost},
        )


DEFAULT_PARAMS = LibraryParams()


def _split_validation(data: TrainTestSplit, params: LibraryParams) -> list[TrainTestSplit]:
    """Return the training set and, if `params` has a metric, its last tenth for validation."""
    if "scoring" not in params.boostcore:
        return [data]
    n_train = len(data.y) * 9 // 10 // QUERY_ROWS * QUERY_ROWS
    return [data.slice_training_rows(rows) for rows in (slice(n_train), slice(n_train, None))]


def make_boostcore_estimator(data: TrainTestSplit, **params: Any) -> Any:
    return getattr(import_module("boostcore"), f"GradientBoosting{data.estimator_suffix}")(**params)


def get_predictor(estimator: Any, data: TrainTestSplit) -> Predictor:
    return estimator.predict_proba if data.n_classes else estimator.predict


def fit_boostcore(
    data: TrainTestSplit, n_threads: int, params: LibraryParams = DEFAULT_PARAMS
) -> Predictor:
    estimator = make_boostcore_estimator(
        data,
        preset="plain",
        n_estimators=N_ROUNDS,
        max_leaf_nodes=params.n_leaves,
        early_stopping=False,
        n_jobs=n_threads,
        **params.boostcore,
    )
    arguments = {
        name + suffix: value
        for suffix, subset in zip(("", "_val"), _split_validation(data, params), strict=False)
        for name, value in (("X", subset.X), ("y", subset.y), ("qid", subset.qid))
        if value is not None
    }
    return get_predictor(estimator.fit(**arguments), data)


def make_lightgbm_params(n_classes: int, n_threads: int, n_leaves: int) -> dict[str, Any]:
    return {
        "objective": {0: "l2", 2: "binary"}.get(n_classes, "multiclass"),
        "num_class": n_classes if n_classes > 2 else 1,
        "num_leaves": n_leaves,
        "learning_rate": LEARNING_RATE,
        "max_bin": MAX_BINS,
        "lambda_l2": L2_REGULARIZATION,
        "min_data_in_leaf": MIN_LEAF_ROWS,
        "num_threads": n_threads,
        "verbose": -1,
    }


def fit_lightgbm(
    data: TrainTestSplit, n_threads: int, params: LibraryParams = DEFAULT_PARAMS, **overrides: Any
) -> Predictor:
    import lightgbm

    datasets: list[lightgbm.Dataset] = []
    for subset in _split_validation(data, params):
        query_sizes = None if subset.qid is None else np.unique_counts(subset.qid).counts
        reference = datasets[0] if datasets else None
        datasets.append(
            lightgbm.Dataset(subset.X, subset.y, group=query_sizes, reference=reference)
        )
    common_params = make_lightgbm_params(data.n_classes, n_threads, params.n_leaves)
    all_params = {**common_params, **params.lightgbm, **overrides}
    return lightgbm.train(all_params, datasets[0], N_ROUNDS, valid_sets=datasets[1:]).predict


def make_xgboost_params(n_classes: int, n_threads: int, n_leaves: int) -> dict[str, Any]:
    """Return the parameters of XGBoost and hessboost, which have the same interface.

    Neither can limit the rows per leaf. `min_child_weight` is set to the hessian of that many rows
    in the first round, which never lets them grow more leaves than the other libraries.
    """
    row_hessian = {0: 1.0, 2: 0.25}.get(n_classes) or 2 * (n_classes - 1) / n_classes**2
    return {
        "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(n_classes, "multi:softprob"),
        "tree_method": "hist",
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": n_leaves,
        "eta": LEARNING_RATE,
        "max_bin": MAX_BINS,
        "lambda": L2_REGULARIZATION,
        "min_child_weight": MIN_LEAF_ROWS * row_hessian,
        "nthread": n_threads,
        **({"num_class": n_classes} if n_classes > 2 else {}),
    }


def fit_xgboost_interface(
    module_name: str,
    data: TrainTestSplit,
    n_threads: int,
    params: LibraryParams = DEFAULT_PARAMS,
    **overrides: Any,
) -> Predictor:
    """Fit with the module "xgboost" or "hessboost"."""
    module, matrices = import_module(module_name), []
    for subset in _split_validation(data, params):
        if module_name == "hessboost":
            matrices.append(module.DMatrix(subset.X, label=subset.y, qid=subset.qid))
        else:
            options = {"enable_categorical": True, "nthread": n_threads, "max_bin": MAX_BINS}
            options |= {"qid": subset.qid, "ref": matrices[0] if matrices else None}
            matrices.append(module.QuantileDMatrix(subset.X, subset.y, **options))
    common_params = make_xgboost_params(data.n_classes, n_threads, params.n_leaves)
    all_params = {**common_params, **params.xgboost, **overrides}
    evals = [(matrix, "validation") for matrix in matrices[1:]]
    booster = module.train(all_params, matrices[0], N_ROUNDS, evals=evals, verbose_eval=False)
    return booster.predict if module_name == "hessboost" else booster.inplace_predict


def make_boosting_libraries(params: LibraryParams) -> dict[str, FitFunction]:
    libraries = {
        "boostcore": fit_boostcore,
        "LightGBM": fit_lightgbm,
        "LightGBM quantized": partial(fit_lightgbm, **QUANTIZED),
        "XGBoost": partial(fit_xgboost_interface, "xgboost"),
        "hessboost": partial(fit_xgboost_interface, "hessboost"),
        "hessboost quantized": partial(fit_xgboost_interface, "hessboost", **QUANTIZED),
    }
    return {name: partial(fit, params=params) for name, fit in libraries.items()}
