"""Generated tables of unusual shape or layout, for the operations suite."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bench.datasets import generate_table

type Table = tuple[Any, np.ndarray]


@dataclass(frozen=True, slots=True)
class ShapeSpec:
    make_table: Callable[[int, int], Table]  # takes a row count and a seed
    n_rows: int
    n_rounds: int = 100
    n_leaves: int = 31
    is_boosting_only: bool = False


def make_dense(n_rows: int, seed: int, n_columns: int = 28, n_classes: int = 2) -> Table:
    return generate_table(n_rows, n_columns, seed, n_classes)


def make_three_columns(n_rows: int, seed: int) -> Table:
    X, y = generate_table(n_rows, 20, seed)
    return np.ascontiguousarray(X[:, :3]), y


def make_categorical(n_rows: int, seed: int) -> Table:
    X, y = generate_table(n_rows, 24, seed)
    cardinalities = [3, 8, 30, 200] * 6
    # Multiplying by 7 permutes the codes, so that their order does not follow the target.
    codes = (((X + 4) / 8).clip(0, 0.999) * cardinalities).astype(int) * 7 % cardinalities
    columns = {
        f"c{index}": pd.Categorical.from_codes(codes[:, index], range(cardinality))
        for index, cardinality in enumerate(cardinalities)
    }
    return pd.DataFrame(columns), y


def make_mostly_missing(n_rows: int, seed: int) -> Table:
    X, y = generate_table(n_rows, 100, seed)
    X[np.random.default_rng(seed + 9).random(X.shape) < 0.9] = np.nan
    return X, y


def make_sparse(n_rows: int, seed: int) -> Table:
    X, y = make_mostly_missing(n_rows, seed)
    return sparse.csr_matrix(np.nan_to_num(X)), y


def make_sorted(n_rows: int, seed: int) -> Table:
    X, y = make_dense(n_rows, seed)
    order = np.lexsort((X[:, 0], y))
    return X[order], y[order]


def make_column_major(n_rows: int, seed: int) -> Table:
    X, y = make_dense(n_rows, seed)
    return np.asfortranarray(X, dtype=np.float64), y


SHAPES = {
    "300 rows": ShapeSpec(make_dense, 300),
    "10,000,000 rows": ShapeSpec(make_dense, 10_000_000, 20, is_boosting_only=True),
    "3 columns": ShapeSpec(make_three_columns, 1_000_000),
    "5,000 columns": ShapeSpec(partial(make_dense, n_columns=5000), 5000, 20),
    "100 classes": ShapeSpec(partial(make_dense, n_columns=20, n_classes=100), 30_000, 10),
    "all categorical": ShapeSpec(make_categorical, 200_000),
    "mostly missing": ShapeSpec(make_mostly_missing, 200_000),
    "mostly zero, CSR": ShapeSpec(make_sparse, 200_000),
    "sorted rows": ShapeSpec(make_sorted, 300_000),
    "1,023 leaves": ShapeSpec(make_dense, 300_000, 30, 1023, is_boosting_only=True),
    "regression, 5,000 rounds": ShapeSpec(
        partial(make_dense, n_columns=20, n_classes=0), 5000, 5000, 15
    ),
    "float64 by column": ShapeSpec(make_column_major, 300_000, is_boosting_only=True),
}
