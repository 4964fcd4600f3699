"""Prediction and SHAP values of one XGBoost model in every engine, from raw floats."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import daal4py
import hessboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost

import boostcore
from bench.datasets import generate_table
from bench.harness import (
    Options,
    format_times,
    print_header,
    print_row,
    print_speedups,
    time_alternately,
)
from bench.libraries import make_xgboost_params

N_COLUMNS, N_TRAIN_ROWS = 28, 30_000
HEADER = ("Case", "boostcore, µs per row", "Others", "Speedup")

type Calls = Mapping[str, Callable[[], object]]


@dataclass(frozen=True, slots=True)
class ModelSpec:
    n_classes: int  # 0 for regression
    n_leaves: int
    n_trees: int

    @property
    def n_rounds(self) -> int:
        return self.n_trees // (self.n_classes if self.n_classes > 2 else 1)

    @property
    def label(self) -> str:
        task = {0: "regression", 2: "binary"}.get(self.n_classes, f"{self.n_classes} classes")
        return f"{task}, {self.n_trees:,} x {self.n_leaves}"


@dataclass(frozen=True, slots=True)
class Engines:
    """The same model in each library."""

    boostcore: Any
    hessboost: Any
    onedal: Any
    xgboost: Any


MODELS = [
    *(ModelSpec(2, 31, 200), ModelSpec(0, 31, 100), ModelSpec(2, 31, 1000), ModelSpec(5, 31, 500)),
    *(ModelSpec(0, 255, 100), ModelSpec(2, 255, 1000), ModelSpec(5, 255, 500)),
]


@cache
def load_engines(spec: ModelSpec, n_threads: int) -> Engines:
    daal4py.daalinit(n_threads)
    params = make_xgboost_params(spec.n_classes, n_threads, spec.n_leaves)
    params |= {"eta": 0.05, "min_child_weight": 0.1, "max_bin": 256}
    matrix = xgboost.DMatrix(*generate_table(N_TRAIN_ROWS, N_COLUMNS, 0, spec.n_classes))
    booster = xgboost.train(params, matrix, spec.n_rounds)
    return Engines(
        boostcore.from_xgboost(booster),
        hessboost.Booster(bytes(booster.save_raw("json"))),
        daal4py.mb.convert_model(booster),
        booster,
    )


def compare_calls(
    label: str, calls: Calls, n_rows: int, *extra_columns: float, min_seconds: float = 0.3
) -> float:
    """Time the calls, print a row, and return boostcore's speedup over the fastest other."""
    seconds = time_alternately(calls, min_seconds=min_seconds)
    baselines = {name: 1e6 * value / n_rows for name, value in seconds.items()}
    microseconds = baselines.pop("boostcore")
    speedup = min(baselines.values()) / microseconds
    print_row(label, microseconds, format_times(baselines), speedup, *extra_columns)
    return speedup


def make_prediction_calls(spec: ModelSpec, X: np.ndarray, n_threads: int) -> Calls:
    """Return calls that each compute what XGBoost's `predict` returns."""
    engines, method = (
        load_engines(spec, n_threads),
        "predict_proba" if spec.n_classes else "predict",
    )
    calls = {
        "boostcore": partial(getattr(engines.boostcore, method), X, n_jobs=n_threads),
        "hessboost": partial(engines.hessboost.predict, X),
        "oneDAL": partial(getattr(engines.onedal, method), X),
        "XGBoost": partial(engines.xgboost.inplace_predict, X),
    }
    np.testing.assert_allclose(calls["boostcore"]().flat[-1], calls["XGBoost"]().flat[-1], 1e-3)
    return calls


def time_catboost(spec: ModelSpec, X: np.ndarray, n_threads: int) -> float:
    """Return the µs per row of as many symmetric trees, as CatBoost cannot load the model."""
    estimator_class = catboost.CatBoostClassifier if spec.n_classes else catboost.CatBoostRegressor
    estimator = estimator_class(
        spec.n_rounds, depth=spec.n_leaves.bit_length(), verbose=0, allow_writing_files=False
    )
    estimator.fit(*generate_table(2000, N_COLUMNS, 0, spec.n_classes))
    predict = estimator.predict_proba if spec.n_classes else estimator.predict
    seconds = time_alternately({"CatBoost": partial(predict, X, thread_count=n_threads)})
    return 1e6 * seconds["CatBoost"] / len(X)


def run_batch(options: Options) -> None:
    print_header(*HEADER, "CatBoost")
    X, speedups = generate_table(100_000, N_COLUMNS, 1)[0], []
    for spec in MODELS:
        if options.is_selected(spec.label):
            catboost_microseconds = time_catboost(spec, X, options.n_threads)
            calls = make_prediction_calls(spec, X, options.n_threads)
            speedups.append(compare_calls(spec.label, calls, len(X), catboost_microseconds))
    print_speedups("Batch", speedups)


def run_shap(options: Options) -> None:
    print_header(*HEADER)
    speedups = []
    for spec in MODELS:
        if not options.is_selected(spec.label):
            continue
        engines = load_engines(spec, options.n_threads)
        n_rows = 10_000_000 // (spec.n_leaves * spec.n_trees) // 128 * 128 + 128
        X = generate_table(n_rows, N_COLUMNS, 1)[0]
        calls = {
            "boostcore": partial(engines.boostcore.shap_values, X, n_jobs=options.n_threads),
            "hessboost": partial(engines.hessboost.predict, X, pred_contribs=True),
            "XGBoost": partial(compute_xgboost_shap, engines.xgboost, X),
        }
        if engines.onedal.supports_shap_:
            calls["oneDAL"] = partial(engines.onedal.predict, X, pred_contribs=True)
        speedups.append(compare_calls(spec.label, calls, n_rows, min_seconds=0.1))
    print_speedups("SHAP", speedups)


def compute_xgboost_shap(booster: xgboost.Booster, X: np.ndarray) -> np.ndarray:
    return booster.predict(xgboost.DMatrix(X), pred_contribs=True)


def run_small(options: Options) -> None:
    print_header(*HEADER)
    spec, (X, y) = MODELS[0], generate_table(N_TRAIN_ROWS, N_COLUMNS, 0)
    engines, row = load_engines(spec, options.n_threads), X[:1]
    calls = {
        "boostcore": partial(engines.boostcore.predict, row),
        "hessboost": partial(engines.hessboost.predict_row, X[0]),
    }
    compare_calls("1 row, `Model.predict`", calls, 1)
    for n_rows in (10, 100, 1000, 10_000):
        calls = make_prediction_calls(spec, X[:n_rows], options.n_threads)
        compare_calls(f"{n_rows:,} rows", calls, n_rows)

    frame = pd.DataFrame(X).add_prefix("x")
    estimator = boostcore.GradientBoostingClassifier(preset="plain", n_estimators=spec.n_trees)
    with TemporaryDirectory() as directory:
        estimator.fit(frame, y).model_.to_lightgbm(path := Path(directory, "model.txt"))
        hessboost_model, lightgbm_model = hessboost.Booster(path), lightgbm.Booster(model_file=path)
    xgboost_estimator = xgboost.XGBClassifier(
        n_estimators=spec.n_trees, max_leaves=spec.n_leaves, max_depth=0
    ).fit(X, y)
    for label, X_row, baselines in [
        ("1 row, estimator", row, {"XGBoost": xgboost_estimator, "oneDAL": engines.onedal}),
        ("1 row, frame", frame[:1], {"hessboost": hessboost_model, "LightGBM": lightgbm_model}),
    ]:
        models = {"boostcore": estimator, **baselines}
        compare_calls(label, {name: partial(m.predict, X_row) for name, m in models.items()}, 1)
    record, names = frame[:1].to_dict("records")[0], list(frame)
    calls = {
        "boostcore": partial(estimator.predict, record),
        "hessboost": lambda: hessboost_model.predict_row(
            np.array([record[n] for n in names], "f4")
        ),
        "LightGBM": lambda: lightgbm_model.predict(np.array([[record[n] for n in names]])),
    }
    compare_calls("1 row, dict", calls, 1)


SECTIONS = {"batch": run_batch, "small": run_small, "shap": run_shap}
