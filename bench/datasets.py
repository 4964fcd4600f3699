"""Generated and real tables for the benchmarks."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

GENERATED_TEST_ROWS = 100_000


@dataclass(frozen=True, slots=True)
class DatasetSpec:
    """A generated table if `shape` is set, else the real table `name` in the data directory."""

    name: str
    shape: tuple[int, int] | None = None
    n_classes: int = 2  # of a generated table; 0 for regression
    n_leaves: int = 31  # of the boosted trees that are trained on it
    generator: Callable[[], TrainTestSplit] | None = None  # replaces `generate_table`


@dataclass(frozen=True, slots=True)
class TrainTestSplit:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_classes: int  # 0 for regression and ranking
    qid: np.ndarray | None = None
    metric: Callable[[np.ndarray], float] | None = None  # the test loss of predictions

    @property
    def estimator_suffix(self) -> str:
        return "Ranker" if self.qid is not None else "Classifier" if self.n_classes else "Regressor"

    def slice_training_rows(self, rows: slice) -> Self:
        qid = None if self.qid is None else self.qid[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], qid=qid)


def make_spec(n_rows: int, n_columns: int, n_classes: int = 2, n_leaves: int = 31) -> DatasetSpec:
    """Return the specification of a generated table, named by its shape and task."""
    task = {0: " regression", 2: ""}.get(n_classes, f" {n_classes} classes")
    leaves = "" if n_leaves == 31 else f", {n_leaves} leaves"
    name = f"{n_rows:,}x{n_columns}{task}{leaves}"
    return DatasetSpec(name, (n_rows, n_columns), n_classes, n_leaves)


COVERTYPE = DatasetSpec("covertype", n_leaves=63)
STANDARD_DATASETS = [
    make_spec(1_000_000, 28),
    make_spec(1_000_000, 28, n_leaves=255),
    make_spec(10_000, 28),
    make_spec(50_000, 500),
    COVERTYPE,
    *map(DatasetSpec, ["weather_aus", "flights", "adult", "letter", "california_housing"]),
    DatasetSpec("higgs_7k"),
]


def generate_table(
    n_rows: int, n_columns: int, seed: int, n_classes: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Return X and a noisy y with main effects and interactions in the first 20 columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    logit = X[:, :12] @ np.linspace(0.6, 0.1, 12, dtype=np.float32)
    logit += X[:, 12] * X[:, 13] + np.sin(2 * X[:, 14]) + np.abs(X[:, 15]) - 0.8
    logit += (X[:, 16] > 0.5) * X[:, 17] + 0.5 * X[:, 0] * X[:, 18] * (X[:, 19] > 0)
    if n_classes == 2:
        return X, (logit + rng.logistic(size=n_rows) > 0).astype(np.int32)
    y = logit + 0.3 * rng.logistic(size=n_rows)
    return X, np.digitize(y, np.linspace(-3, 3, n_classes + 1)[1:-1]) if n_classes else y


def load_dataset(spec: DatasetSpec, data_directory: Path | None, seed: int = 0) -> TrainTestSplit:
    """Generate the table, or read it and hold out a random fifth of its rows."""
    if spec.generator:
        return spec.generator()
    if spec.shape:
        n_rows, n_columns = spec.shape
        train = generate_table(n_rows, n_columns, 2 * seed, spec.n_classes)
        test = generate_table(GENERATED_TEST_ROWS, n_columns, 2 * seed + 1, spec.n_classes)
        return TrainTestSplit(*train, *test, spec.n_classes)
    X, y, n_classes = read_shuffled_table(data_directory, spec.name, seed)
    n_train = len(y) * 4 // 5
    return TrainTestSplit(X[:n_train], y[:n_train], X[n_train:], y[n_train:], n_classes)


def read_shuffled_table(
    data_directory: Path, name: str, seed: int
) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Return X, y and the number of classes, which is 0 for regression."""
    index = json.loads((data_directory / "index.json").read_text())
    n_classes = next(entry for entry in index if entry["name"] == name)["classes"]
    table = pd.read_parquet(data_directory / f"{name}.parquet")
    table = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    return table.drop(columns="target"), table["target"].to_numpy(), n_classes or 0


def encode_as_floats(X: np.ndarray | pd.DataFrame) -> np.ndarray:
    """Encode a frame for libraries that take only numbers: ordinal codes, and -1e6 for NaN."""
    if isinstance(X, np.ndarray):
        return X
    columns = [
        column.cat.codes if column.dtype == "category" else column for _, column in X.items()
    ]
    return np.nan_to_num(np.column_stack(columns).astype(np.float32), nan=-1e6)
