"""DecisionTreeClassifier and DecisionTreeRegressor, against the reference and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from datasets import (
    assert_same_model,
    discretize_target,
    make_mixed_features,
    make_noise,
    make_regression,
)
from hypothesis import given
from hypothesis import strategies as st
from reference_gradient import predict_raw
from reference_impurity import assert_optimal_tree
from sklearn import tree as sklearn_tree

from boostcore import Dataset, DecisionTreeClassifier, DecisionTreeRegressor

CRITERIA = ["gini", "entropy", "error", "squared_error"]


def make_tree(criterion, **params):
    estimator_class = (
        DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    )
    return estimator_class(criterion=criterion, **params)


def make_discrete_data(n_rows, seed, criterion, n_outputs, n_values=12):
    """Return X with one bin per distinct value, and targets or labels to suit `criterion`."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [n_values, 2, 5, n_values, 3, 1], (n_rows, 6)).astype(float)
    y = X[:, 0] / n_values * X[:, 2] + X[:, 1] + make_noise(rng, n_rows)
    X[rng.random(n_rows) < 0.2, 3] = np.nan
    if criterion != "squared_error":
        return X, discretize_target(y + 2 * np.isnan(X[:, 3]), n_outputs + 1)
    return X, y if n_outputs == 1 else y[:, None] + rng.random((n_rows, n_outputs)) * X[:, 4:5]


@given(
    criterion=st.sampled_from(CRITERIA),
    n_rows=st.sampled_from([2, 9, 40, 300, 1500]),
    seed=st.integers(0, 2**32),
    n_outputs=st.sampled_from([1, 2, 6]),
    weighting=st.sampled_from(["none", "integer", "pareto"]),
    min_samples_leaf=st.sampled_from([1, 1, 4]),
)
def test_every_split_is_optimal(criterion, n_rows, seed, n_outputs, weighting, min_samples_leaf):
    X, y = make_discrete_data(n_rows, seed, criterion, n_outputs)
    rng = np.random.default_rng(seed)
    weights = {
        "none": np.ones(n_rows),
        "integer": rng.integers(1, 5, n_rows),
        "pareto": 1 + rng.pareto(1, n_rows),
    }
    model = make_tree(
        criterion, max_depth=None if n_rows < 100 else 4, min_samples_leaf=min_samples_leaf
    )
    assert_optimal_tree(model.fit(X, y, weights[weighting]), X, y, weights[weighting] * 1.0)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(("n_rows", "n_values"), [(60, 250), (130, 250), (200, 3000)])
def test_splits_are_optimal_when_most_bins_are_empty(criterion, n_rows, n_values):
    X, y = make_discrete_data(4000, 0, criterion, 1, n_values)
    rows = Dataset(X, y, max_bins=4000)[:n_rows]
    assert_optimal_tree(
        make_tree(criterion, max_depth=3).fit(rows), X[:n_rows], y[:n_rows], np.ones(n_rows)
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_unpruned_tree_fits_checkerboard(criterion, splitter):
    X = np.indices((24, 24)).reshape(2, -1).T
    y = X.sum(axis=1) % 2
    model = make_tree(criterion, splitter=splitter, max_features=1).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_unpruned_tree_fits_every_column_type(criterion):
    X, y, cat_features = make_mixed_features(6000)
    y = y if criterion == "squared_error" else discretize_target(y, 4)
    model = make_tree(criterion, categorical_features=cat_features, max_bins=6000).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)
    X_test = make_mixed_features(500, 1)[0]
    raw = model.model_.predict_raw(X_test).reshape(500, -1)
    np.testing.assert_array_equal(raw, predict_raw(model.model_, X_test))


def test_tree_supports_depth_of_thousands():
    X = np.arange(6000.0)[:, None]
    model = DecisionTreeClassifier(max_bins=6000).fit(X, X[:, 0] % 2)
    assert model.get_depth() == 5999
    assert model.score(X, X[:, 0] % 2) == 1


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 5},
        {"max_leaf_nodes": 25},
        {"min_samples_leaf": 0.02},
        {"min_samples_split": 200},
        {"min_samples_split": 3001},
        {"min_weight_fraction_leaf": 0.03},
        {"min_impurity_decrease": 0.002},
        {"min_samples_leaf": 15, "ccp_alpha": 0.002},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_growth_limits_match_sklearn(criterion, params):
    X, y = make_regression(3000, noise_scale=1.5)
    X, weights = (X * 40).round(), 1 + np.random.default_rng(0).random(3000)
    y = y if criterion == "squared_error" else discretize_target(y, 3)
    actual = make_tree(criterion, **params).fit(X, y, weights)
    reference = getattr(sklearn_tree, type(actual).__name__)(
        criterion=criterion, random_state=0, **params
    )
    reference.fit(X, y, weights)
    method = "predict" if criterion == "squared_error" else "predict_proba"
    np.testing.assert_allclose(getattr(actual, method)(X), getattr(reference, method)(X), atol=1e-9)
    assert (actual.get_n_leaves(), actual.get_depth()) == (
        reference.get_n_leaves(),
        reference.get_depth(),
    )
    np.testing.assert_allclose(
        actual.feature_importances_, reference.feature_importances_, atol=3e-3
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [50, 5000])
def test_single_split_selects_category_set(criterion, n_rows):
    names = np.array([f"category {i}" for i in range(10)] + [None])
    codes = np.arange(n_rows) % 11
    X, y = pd.DataFrame({"kind": names[codes]}), np.isin(codes, [1, 4, 5, 8, 10]) * 1
    np.testing.assert_array_equal(make_tree(criterion, max_depth=1).fit(X, y).predict(X), y)


def test_threshold_is_midpoint_between_node_values():
    X = np.array([[0, 0], [0, 10], *([1, value] for value in range(11))])
    model = DecisionTreeClassifier().fit(X, [0, 1] + [2] * 11)
    assert model.predict([[0, 4], [0, 6]]).tolist() == [0, 1]


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_extreme_target_preserves_precision_of_other_rows(scale):
    X, y = make_regression(20_000)
    X[0], y[0] = 9, 1e15
    model = DecisionTreeRegressor(max_depth=8).fit(X, y * scale)
    assert np.mean((model.predict(X[1:]) / scale - y[1:]) ** 2) < 0.1


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("params", [{}, {"max_leaf_nodes": 200}, {"max_features": 4}], ids=str)
def test_tree_is_independent_of_thread_count(criterion, params):
    X, y, cat_features = make_mixed_features(40_000)
    y = y if criterion == "squared_error" else discretize_target(y, 3)
    serial, parallel = (
        make_tree(criterion, categorical_features=cat_features, n_jobs=n_jobs, **params).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert_same_model(serial, parallel)


def test_tree_fits_single_row_and_class():
    model = DecisionTreeClassifier().fit([[1.0]], ["only"])
    assert model.predict([[2.0]]).tolist() == ["only"]
    assert model.predict_proba([[2.0]]).tolist() == [[1.0]]
    assert (model.get_depth(), model.feature_importances_.tolist()) == (0, [0.0])


@pytest.mark.parametrize(
    "params",
    [
        {"criterion": "squared_error"},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"max_features": "auto"},
        {"ccp_alpha": -1},
        {"splitter": "fast"},
    ],
    ids=str,
)
def test_invalid_param_raises(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        DecisionTreeClassifier(**params).fit([[0], [1]], [0, 1])


def test_class_count_times_bin_count_above_limit_raises():
    X = np.arange(10_000.0).repeat(2)[:, None]
    with pytest.raises(ValueError, match="10,000 classes or targets times the 2,001 bins"):
        DecisionTreeClassifier(max_bins=2000).fit(X, X[:, 0])
