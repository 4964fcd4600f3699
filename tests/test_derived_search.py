"""The search for derived features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence

from boostcore import GradientBoostingClassifier, GradientBoostingRegressor
from boostcore._data.derived.feature_selection import FeatureSelection
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._thresholds import derived as thresholds
from boostcore._training.boosting.config import resolve_config
from boostcore._training.boosting.problem import prepare_boosting_problem
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.portfolio import derived_projections
from boostcore._training.portfolio.derived_search import (
    DerivedSearchRequest,
    search_derived_features,
)
from boostcore._training.validation.plan import UserValidation


def make_request(X, y, estimator=None):
    params = (estimator or GradientBoostingRegressor()).set_params(n_jobs=1)._build_params()
    problem, train, _ = prepare_boosting_problem(params, FitInputs(X=X, y=y), track_input_rows=True)
    plan = UserValidation(early_stopping=True)
    return DerivedSearchRequest(
        train=train,
        X=X,
        problem=problem,
        config=resolve_config(params, train, problem.loss, plan, is_incremental=False),
        importances=np.ones(X.shape[1]),
        max_bins=255,
        seed=0,
    )


def make_normal_rows(n_rows=1000, n_columns=5):
    return np.random.default_rng(0).normal(size=(n_rows, n_columns))


def compute_first_feature(feature_set, X):
    selection = FeatureSelection(feature_set.schema, feature_set.features, [X.shape[1]])
    return selection.read_values(adapt_input(X))[0]


def test_product_is_found():
    X = make_normal_rows()
    best = search_derived_features(make_request(X, X[:, 1] * X[:, 3])).features[0]
    assert (best.operation, best.columns) == ("product", (1, 3))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_oblique_direction_is_found_despite_scales_and_missing_values(n_classes):
    X = make_normal_rows()
    score = X @ [1, -1, 1, 0.5, 0]
    X = X * [1e-6, 1, 1e6, 1, 1] + [0, 1e9, 0, 0, 0]
    X[::50, 3] = np.nan
    y = score.argsort().argsort() * n_classes // len(X) if n_classes else score
    request = make_request(X, y, GradientBoostingClassifier() if n_classes else None)
    values = compute_first_feature(search_derived_features(request), X)
    assert abs(np.corrcoef(values, score)[0, 1]) > 0.98


def test_category_pair_is_found():
    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=(2000, 3))
    X, y = pd.DataFrame(codes).astype(str), rng.normal(size=(8, 8))[codes[:, 0], codes[:, 2]]
    best = search_derived_features(make_request(X, y)).features[0]
    assert (best.operation, best.columns, len(best.parameters)) == ("combination", (0, 2), 64)


@pytest.mark.parametrize("uses_target_encoding", [False, True])
def test_combinations_require_target_encoding(uses_target_encoding):
    X = make_normal_rows(400).round()
    request = make_request(X, (X[:, 0] + X[:, 1]) % 2)
    config = replace(request.config, uses_target_encoding=uses_target_encoding)
    features = search_derived_features(replace(request, config=config)).features
    assert any(item.operation == "combination" for item in features) == uses_target_encoding


def test_constrained_columns_enter_no_feature():
    X = make_normal_rows(400).round()
    y = X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3]
    request = make_request(X, y, GradientBoostingRegressor(monotonic_cst=[1, 0, 0, -1, 0]))
    features = search_derived_features(request).features
    assert {column for feature in features for column in feature.columns} == {1, 2, 4}
    request = make_request(X, y, GradientBoostingRegressor(interaction_cst="pairwise"))
    assert search_derived_features(request).features == ()


def test_result_depends_only_on_training_rows_and_not_on_storage(monkeypatch):
    monkeypatch.setattr(thresholds, "MIN_SAMPLE_ROWS", 300)
    X = make_normal_rows().clip(0)
    request = make_request(X, X[:, 0] - X[:, 1] * X[:, 2])
    request = replace(request, train=request.train.take_rows(np.arange(1, 1000, 2)))
    expected = search_derived_features(request).features
    assert len(expected) == thresholds.MAX_SELECTED_FEATURES
    X[::2] = 7
    assert search_derived_features(replace(request, X=sparse.csr_array(X))).features == expected


def test_extended_data_has_the_bins_that_prediction_computes():
    X = make_normal_rows(2000, 40)
    X[:, 3:][abs(X[:, 3:]) < 2.7] = 0
    X[:, 1:3] = X[:, 1:3].round()
    X_sparse = sparse.csr_array(X)
    request = make_request(X_sparse, X[:, 0] * X[:, 1] + X[:, 1] * X[:, 2] % 2)
    feature_set, rows = search_derived_features(request), np.arange(1999, 0, -3)
    actual = feature_set.extend_data(request.train.take_rows(rows), X_sparse).X
    assert actual.sparse_bins.entries.shape == (len(rows), actual.n_columns)
    selection = FeatureSelection(feature_set.schema, feature_set.features, [*range(40, 64)])
    expected = selection.bin_features(adapt_input(X[rows]), list(feature_set.edges), n_jobs=1)
    assert_array_equal(actual.bins[40:], expected.bins)


@pytest.mark.parametrize("y_scale", [0, 1, 1e90])
def test_degenerate_columns_give_valid_features(y_scale):
    X = make_normal_rows(200, 7)
    y = y_scale * np.c_[X[:, 0] + X[:, 1], np.ones(200)]
    X[:, 2], X[:, 3], X[::2, 4] = np.nan, 5, np.inf
    X[:, 5:] *= [1e307, 1e-310]
    features = search_derived_features(make_request(X, y)).features
    assert bool(features) == bool(y_scale)
    assert all(feature.is_valid(7) for feature in features)


def test_estimator_with_derived_features_exposes_only_user_columns():
    X = pd.DataFrame(make_normal_rows(500, 3), columns=["a", "b", "c"])
    estimator = GradientBoostingRegressor(preset="best", learning_rate=0.3, random_state=0)
    estimator.fit(X, X["a"] * X["b"] + X["c"])
    assert estimator.model_.derived_features
    assert list(estimator.feature_names_in_) == ["a", "b", "c"]
    assert estimator.n_features_in_ == len(estimator.feature_importances_) == 3
    dependence = partial_dependence(estimator, X, ["c"], grid_resolution=5)
    assert_allclose(np.diff(dependence["average"]), np.diff(dependence["grid_values"]), atol=0.2)


def test_ridge_solution_matches_lapack():
    rows = np.rint(100 * make_normal_rows(300, 7)) + 20
    X, y = rows[:, :6], rows @ np.arange(7)
    centered = X - X.mean(axis=0)
    gram = centered.T @ centered
    penalties = thresholds.RIDGE_RELATIVE_PENALTY * gram.diagonal()
    gram += np.diag(penalties + thresholds.RIDGE_PENALTY_ROWS * derived_projections._UNIT**2)
    system = derived_projections._build_ridge_system(X, y)
    actual = derived_projections._solve_systems(system[None])[0]
    assert_allclose(actual, np.linalg.solve(gram, centered.T @ y))
