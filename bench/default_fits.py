"""Fit one library on one split of a real table, without tuning, and measure its test loss.

This module imports no boosting library until it is used, so that it also runs in chimeraboost's own
environment: `python -m bench.default_fits REQUEST` takes a `FitCase` and prints a `FitResult`, both
as JSON.
"""

import json
import subprocess
import sys
import time
import warnings
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from bench.datasets import TrainTestSplit, read_shuffled_table

MAX_TRAIN_ROWS, MAX_TEST_ROWS = 10_000, 20_000
CLASS_PREFIXES = {
    "boostcore": "GradientBoosting",
    "lightgbm": "LGBM",
    "xgboost": "XGB",
    "catboost": "CatBoost",
    "chimeraboost": "ChimeraBoost",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class FitCase:
    library: str
    data_directory: str
    table_name: str
    split_index: int
    n_threads: int
    params: dict[str, Any] = field(default_factory=dict)  # of the estimator's constructor


@dataclass(frozen=True, slots=True, kw_only=True)
class FitResult:
    test_loss: float  # log loss or squared error
    cpu_seconds: float
    wall_seconds: float


def load_split(data_directory: Path, table_name: str, split_index: int) -> TrainTestSplit:
    """Shuffle the table, train on three quarters of its rows, and test on the others."""
    X, y, n_classes = read_shuffled_table(data_directory, table_name, split_index)
    n_train = min(len(y) * 3 // 4, MAX_TRAIN_ROWS)
    test_rows = slice(n_train, n_train + MAX_TEST_ROWS)
    return TrainTestSplit(X[:n_train], y[:n_train], X[test_rows], y[test_rows], n_classes)


def measure_case(case: FitCase) -> FitResult:
    data = load_split(Path(case.data_directory), case.table_name, case.split_index)
    library, X, X_test = case.library, data.X, data.X_test
    categorical_names = [name for name, column in X.items() if column.dtype == "category"]
    params: dict[str, Any] = {
        "boostcore": {"n_jobs": case.n_threads, "verbose": 0},
        "lightgbm": {"n_jobs": case.n_threads, "verbose": -1},
        "xgboost": {"n_jobs": case.n_threads, "enable_categorical": True},
        "catboost": {"thread_count": case.n_threads, "verbose": 0, "allow_writing_files": False},
        "chimeraboost": {
            "thread_count": case.n_threads,
            "ensemble_n_jobs": 1,  # the CPU time of child processes would not be counted
            "quality": 5,
            "refit_members": True,
            "random_state": 0,
        },
    }[library] | case.params
    if library in ("catboost", "chimeraboost"):
        X, X_test = (encode_categories(frame, categorical_names) for frame in (X, X_test))
        params["cat_features"] = [X.columns.get_loc(name) for name in categorical_names] or None
    class_name = CLASS_PREFIXES[library] + data.estimator_suffix
    estimator_class = getattr(import_module(library), class_name)
    if library == "chimeraboost":  # keeps numba's compilation out of the timing
        estimator_class(**params, n_estimators=3).fit(X, data.y)
    start_cpu, start_wall = time.process_time(), time.perf_counter()
    estimator = estimator_class(**params).fit(X, data.y)
    cpu_seconds, wall_seconds = time.process_time() - start_cpu, time.perf_counter() - start_wall
    if data.n_classes:
        loss = log_loss(data.y_test, estimator.predict_proba(X_test), labels=estimator.classes_)
    else:
        loss = np.mean((data.y_test - estimator.predict(X_test)) ** 2)
    return FitResult(test_loss=float(loss), cpu_seconds=cpu_seconds, wall_seconds=wall_seconds)


def encode_categories(X: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Replace categories by their codes, because CatBoost rejects missing categories."""
    return X.assign(**{name: X[name].cat.codes for name in names})


def measure_case_in_interpreter(case: FitCase, python: Path) -> FitResult:
    command = [python, "-m", __spec__.name, json.dumps(asdict(case))]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    return FitResult(**json.loads(output.splitlines()[-1]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(asdict(measure_case(FitCase(**json.loads(sys.argv[1]))))))
