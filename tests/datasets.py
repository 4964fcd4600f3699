"""Synthetic data generators and model comparison helpers.

The generators use only correctly rounded arithmetic (no exp, log or sin), so their output is
identical on every CPU.
"""

import datetime as dt
from decimal import Decimal

import numpy as np

from boostcore._io.native import model_file

COLUMN_TYPES = [
    "continuous",
    "discrete",
    "indicator",
    "with_missing",
    "skewed",
    "sparse",
    "constant",
    "categorical",
    "high_cardinality",
]
CATEGORICAL_TYPES = ("categorical", "high_cardinality")
# Pairs of class labels, one for each type that a model file can store.
LABEL_ARRAYS = [
    np.array([True, False]),
    np.array([2**64 - 1, 1], ">u8"),
    np.array(["2020", "2021"], "M8[D]"),
    np.array([b"\xff", b""]),
    np.array(["\ud800", "é"], object),
    np.array([dt.date(2020, 1, 1), dt.date(2020, 1, 2)]),
    np.array([Decimal("1.50"), Decimal(2)]),
    np.fromiter([(1, "a"), (2, "b")], object),
]


def make_noise(rng, n_rows):
    """Return approximately standard normal noise: a scaled sum of four uniform variables."""
    return rng.random((4, n_rows)).sum(axis=0) * 1.7 - 3.4


def make_column(column_type, rng, n_rows):
    """Return a float column of `column_type`, which is one of `COLUMN_TYPES`."""
    if column_type == "continuous":
        return make_noise(rng, n_rows)
    if column_type == "with_missing":
        return np.where(rng.random(n_rows) < 0.25, np.nan, make_noise(rng, n_rows).round(1))
    if column_type in ("skewed", "sparse"):
        return np.where(
            rng.random(n_rows) < (0.7 if column_type == "skewed" else 0.95),
            0,
            1 / (rng.random(n_rows) + 0.01),
        )
    if column_type == "indicator":
        return (rng.random(n_rows) < 0.15) * 1.0
    cardinalities = {"discrete": 6, "constant": 1, "categorical": 12, "high_cardinality": 400}
    n_values = cardinalities[column_type]
    return rng.integers(0, n_values, n_rows) * 1.0


def make_mixed_features(n_rows, seed=0, column_types=COLUMN_TYPES):
    """Return X, a noisy numeric target, and the indices of the categorical columns."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([make_column(column_type, rng, n_rows) for column_type in column_types])
    y = 0.5 * make_noise(rng, n_rows)
    for values, column_type in zip(X.T, column_types, strict=True):
        if column_type in CATEGORICAL_TYPES:
            y += values * 7 % 5 / 2
        else:
            y += np.clip(np.nan_to_num(values, nan=1.5), -2, 2) * (1 + (X[:, 0] > 0))
    return (
        X,
        y,
        [i for i, column_type in enumerate(column_types) if column_type in CATEGORICAL_TYPES],
    )


def make_sparse_features(n_rows, n_columns, seed=0):
    """Return a dense X that is mostly zeros, and a numeric target.

    Column `i` has a density of about 0.5 / (1 + i), like word counts. The nonzero values are signed
    reals, counts, ones, or reals with NaN, depending on the column.
    """
    rng = np.random.default_rng(seed)
    X = np.zeros((n_rows, n_columns))
    for index, values in enumerate(X.T):
        rows = np.flatnonzero(rng.random(n_rows) < 0.5 / (1 + index))
        column_type = ["continuous", "discrete", "constant", "with_missing"][index % 4]
        values[rows] = make_column(column_type, rng, len(rows)) + (column_type != "continuous")
    y = (np.clip(np.nan_to_num(X, nan=2), -2, 2) * make_noise(rng, n_columns)).sum(axis=1)
    return X, y + 0.5 * make_noise(rng, n_rows)


def make_regression(n_rows, seed=0, noise_scale=0.2):
    """Return three continuous columns and a target that depends on the first two."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3)) * 2 - 1
    return X, 3 * X[:, 0] + 2 * np.abs(X[:, 1]) + noise_scale * make_noise(rng, n_rows)


def discretize_target(y, n_classes):
    """Convert `y` by rank to the labels 0 to `n_classes - 1`, with equal frequencies."""
    return np.argsort(np.argsort(y, kind="stable"), kind="stable") * n_classes // len(y)


def serialize_model(model):
    """Return the contents of the model file of a `Model` or fitted estimator."""
    return model_file.serialize_model(getattr(model, "model_", model))


def assert_same_model(first, second):
    """Assert that two fitted estimators have identical trees, bin edges and base scores."""
    for name, values in first.model_.trees.get_arrays().items():
        np.testing.assert_array_equal(values, getattr(second.model_.trees, name), err_msg=name)
    for feature in np.unique(first.model_.trees.feature[first.model_.trees.feature >= 0]):
        np.testing.assert_equal(
            *(estimator.model_.trees.bin_edges[feature] for estimator in (first, second))
        )
    assert first.model_.base == second.model_.base


def assert_same_data(actual, expected):
    """Assert that two Datasets have identical bins, targets and weights."""
    first, second = actual._to_binned_matrix(), expected._to_binned_matrix()
    assert first.has_same_binning(second)
    np.testing.assert_equal(first.bins, second.bins)
    np.testing.assert_array_equal(first.hash_rows(), second.hash_rows())
    np.testing.assert_equal([actual.y, actual.sample_weight], [expected.y, expected.sample_weight])
    assert (actual.max_bins, actual.target_name) == (expected.max_bins, expected.target_name)
