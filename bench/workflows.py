"""The same sequence of operations in each library, for the operations suite.

A workflow is a generator that yields the name of each operation when it has finished. The time
since the previous yield is that operation's. `None` marks the end of untimed set-up.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench.datasets import TrainTestSplit, encode_as_floats
from bench.libraries import (
    QUANTIZED,
    get_predictor,
    make_boostcore_estimator,
    make_lightgbm_params,
    make_xgboost_params,
)
from bench.synthetic_shapes import ShapeSpec

N_FOLDS, SHAP_ROWS, MAX_STAGED_ROUNDS = 5, 256, 100

type Workflow = Iterator[str | None]


def run_boostcore(
    data: TrainTestSplit, n_threads: int, shape: ShapeSpec, directory: Path
) -> Workflow:
    import boostcore

    params = {"preset": "plain", "max_leaf_nodes": shape.n_leaves, "n_jobs": n_threads}
    make_estimator = partial(make_boostcore_estimator, data, **params)
    # boostcore imports these on first use, which the other libraries do on import.
    for module in (
        *("gradient_boosting", "model_selection", "dataset"),
        *("_explain.tree_explainer", "_io.converters.lightgbm_reader"),
    ):
        import_module(f"boostcore.{module}")
    yield None
    dataset = boostcore.Dataset(data.X, data.y, n_jobs=n_threads)
    yield "bin"
    estimator = make_estimator(n_estimators=shape.n_rounds).fit(dataset)
    yield "train"
    get_predictor(estimator, data)(data.X_test)
    yield "predict"
    stages = estimator.staged_decision_function if data.n_classes else estimator.staged_predict
    deque(islice(stages(data.X_test), MAX_STAGED_ROUNDS), maxlen=0)
    yield "staged"
    estimator.model_.shap_values(data.X_test[:SHAP_ROWS], n_jobs=n_threads)
    yield "SHAP"
    estimator.save(directory / "model")
    yield "save"
    boostcore.load(directory / "model")
    yield "load"
    boostcore.from_lightgbm(directory / "lightgbm.txt")
    yield "import"
    estimator = make_estimator(n_estimators=shape.n_rounds // N_FOLDS, early_stopping=False)
    boostcore.cross_validate(estimator, dataset, cv=N_FOLDS)
    yield "folds"


def run_lightgbm(
    data: TrainTestSplit, n_threads: int, shape: ShapeSpec, directory: Path
) -> Workflow:
    import lightgbm

    params = make_lightgbm_params(data.n_classes, n_threads, shape.n_leaves) | QUANTIZED
    staged_rounds = range(min(shape.n_rounds, MAX_STAGED_ROUNDS))
    yield None
    dataset = lightgbm.Dataset(data.X, data.y, params=params, free_raw_data=False).construct()
    yield "bin"
    booster = lightgbm.train(params, dataset, shape.n_rounds)
    yield "train"
    booster.predict(data.X_test)
    yield "predict"
    sum(booster.predict(data.X_test, index, 1, raw_score=True) for index in staged_rounds)
    yield "staged"
    booster.predict(data.X_test[:SHAP_ROWS], pred_contrib=True)
    yield "SHAP"
    booster.save_model(directory / "lightgbm.txt")
    yield "save"
    lightgbm.Booster(model_file=directory / "lightgbm.txt")
    yield "load, import"
    stratified = bool(data.n_classes)
    lightgbm.cv(params, dataset, shape.n_rounds // N_FOLDS, nfold=N_FOLDS, stratified=stratified)
    yield "folds"


def run_hessboost(
    data: TrainTestSplit, n_threads: int, shape: ShapeSpec, directory: Path
) -> Workflow:
    import hessboost

    params = make_xgboost_params(data.n_classes, n_threads, shape.n_leaves) | QUANTIZED
    staged_rounds = range(min(shape.n_rounds, MAX_STAGED_ROUNDS))
    yield None
    matrix = hessboost.DMatrix(data.X, label=data.y)
    yield "bin"
    booster = hessboost.train(params, matrix, shape.n_rounds)
    yield "train"
    booster.predict(data.X_test)
    yield "predict"
    predict = partial(booster.predict, hessboost.DMatrix(data.X_test), output_margin=True)
    sum(predict(iteration_range=(index, index + 1)) for index in staged_rounds)
    yield "staged"
    booster.predict(data.X_test[:SHAP_ROWS], pred_contribs=True)
    yield "SHAP"
    booster.save_model(directory / "hessboost")
    yield "save"
    hessboost.Booster(directory / "hessboost")
    yield "load"
    hessboost.Booster(directory / "lightgbm.txt")
    yield "import"
    hessboost.cv(params, matrix, shape.n_rounds // N_FOLDS, nfold=N_FOLDS)
    yield "folds"


def run_ensembles(
    module_name: str, families: Sequence[str], data: TrainTestSplit, n_threads: int
) -> Workflow:
    """Fit and predict with each of `families` from a module with scikit-learn's class names."""
    is_boostcore = module_name == "boostcore"

    def make_estimator(family: str) -> Any:
        is_sklearn_tree = family == "DecisionTree" and not is_boostcore
        module = import_module("sklearn.tree" if is_sklearn_tree else module_name)
        estimator_class = getattr(module, family + data.estimator_suffix)
        match family:
            case "DecisionTree":
                return estimator_class()
            case "Voting" | "Stacking":
                forests = ("RandomForest", "ExtraTrees")
                return estimator_class([(name, make_estimator(name)) for name in forests])
            case "AdaBoost":
                return estimator_class(n_estimators=10, random_state=0)
        n_estimators = 10 if family == "Bagging" else 100
        return estimator_class(n_estimators=n_estimators, random_state=0, n_jobs=n_threads)

    def convert_input(X: Any) -> Any:
        if is_boostcore or sparse.issparse(X):
            return X
        X = encode_as_floats(X)
        return np.nan_to_num(X, nan=-1e6) if np.isnan(X.sum()) else X

    for family in families:
        estimator = make_estimator(family)
        yield None
        estimator.fit(convert_input(data.X), data.y)
        yield family
        estimator.predict(convert_input(data.X_test))
        yield f"{family} predict"
