"""Models with derived features, built from a slow reference evaluation of the features."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import boostcore
from boostcore._data.derived.derived_feature import DerivedFeature

COLUMN_NAMES = ["width", "height", "depth", "shop", "weekday", "noise"]


def evaluate_reference(feature, X):
    """Return the values of a `DerivedFeature` for the rows of the array X."""
    operands = X[:, feature.columns].T.astype(float)
    with np.errstate(all="ignore"):
        match feature.operation:
            case "difference":
                return operands[0] - operands[1]
            case "product":
                return operands[0] * operands[1]
            case "ratio":
                return operands[0] / np.where(operands[1] == 0, 0.0, operands[1])
            case "projection" | "distance":
                weights, centers, _ = feature.parameters[:, :, None]
                terms = weights * (operands - centers)
                terms = terms * terms if feature.operation == "distance" else terms
                return sum(np.where(np.isnan(terms), 0, terms))
    key_indices = {tuple(key): index for index, key in enumerate(feature.parameters.tolist())}
    row_keys = np.where(np.isnan(operands), np.inf, operands).T.tolist()
    return np.array([key_indices.get(tuple(key), np.nan) for key in row_keys])


def make_rows(n_rows, seed=0, n_shops=6):
    """Return X, with zeros, infinities and missing values, and a y that needs derived features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, len(COLUMN_NAMES)))
    X[:, 3], X[:, 4] = rng.integers(n_shops, size=n_rows), rng.integers(4, size=n_rows)
    y = X[:, 0] * X[:, 1] + np.sign(X[:, 0] - 2 * X[:, 2]) + (X[:, 3] + X[:, 4]) % 2
    y += np.tanh(X[:, 1] / X[:, 2]) + (X[:, 1] > X[:, 3] / 4)
    for value in (0.0, 0.0, -0.0, np.nan, np.inf):
        X[:, :3][rng.random((n_rows, 3)) < 0.02] = value
    X[rng.random(n_rows) < 0.05, 3] = np.nan
    return X, y


def make_derived_features():
    """Return five features. The keys are those that occur in `make_rows`."""
    pairs = np.array([(shop, weekday) for shop in [*range(6), np.inf] for weekday in range(4)])
    return (
        DerivedFeature("product", (0, 1)),
        DerivedFeature("projection", (0, 2), np.array([[1.0, -2], [0.5, 0], [1, 3]])),
        DerivedFeature("combination", (3, 4), pairs),
        DerivedFeature("ratio", (1, 2)),
        DerivedFeature("distance", (1, 3), np.array([[1.0, 0.25], [-2, 6], [1, 1]])),
    )


def extend_rows(X, derived_features):
    return np.column_stack([X, *(evaluate_reference(feature, X) for feature in derived_features)])


@cache
def fit_model_pair(feature_indices=range(5), n_classes=0, n_rounds=12):
    """Return a model with derived features, and the same trees as a model of `extend_rows`."""
    X, y = make_rows(1000)
    features = tuple(make_derived_features()[index] for index in feature_indices)
    is_categorical = [feature.operation == "combination" for feature in features]
    estimator_class = boostcore.GradientBoostingRegressor
    if n_classes:
        estimator_class = boostcore.GradientBoostingClassifier
        y = y.argsort().argsort() * n_classes // len(y)
    estimator = estimator_class(
        preset="plain",
        n_estimators=n_rounds,
        max_leaf_nodes=12,
        categorical_features=[False] * len(COLUMN_NAMES) + is_categorical,
    )
    names = COLUMN_NAMES + [f"derived {index}" for index in feature_indices]
    plain_model = estimator.fit(pd.DataFrame(extend_rows(X, features), columns=names), y).model_
    schema = plain_model.schema.select_features(range(len(COLUMN_NAMES)))
    return replace(plain_model, schema=schema, derived_features=features), plain_model
