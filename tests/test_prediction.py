"""The prediction paths, compared with each other and with a reference tree traversal."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from datasets import discretize_target, make_mixed_features, make_regression
from fitted_models import MODEL_CASES, get_fitted_model, make_array_data, make_frame_data
from hypothesis import given
from hypothesis import strategies as st
from peak_memory import measure_peak_bytes
from reference_gradient import predict_raw, route_rows
from scipy import sparse
from sklearn.base import clone

from boostcore import AdaBoostRegressor, GradientBoostingClassifier, GradientBoostingRegressor


@pytest.fixture(scope="module")
def classifier():
    X, y, cat_features = make_mixed_features(4000)
    options = {"n_estimators": 6, "max_bins": 2000, "categorical_features": cat_features}
    return GradientBoostingClassifier(**options).fit(X, discretize_target(y, 3))


@given(st.sampled_from([1, 7, 8, 9, 100, 4097, 9000]), st.integers(0, 2**32), st.integers(1, 3))
def test_prediction_matches_reference_traversal(classifier, n_rows, seed, n_jobs):
    X = make_mixed_features(n_rows, seed)[0]
    rng = np.random.default_rng(seed)
    trees = classifier.model_.trees
    thresholds = trees.threshold[trees.feature == 0]
    special_values = np.r_[np.nan, np.inf, -np.inf, 1e300, -0.0, thresholds]
    X = np.where(rng.random(X.shape) < 0.2, rng.choice(special_values, X.shape), X)
    actual = classifier.model_.predict_raw(X, n_jobs=n_jobs)
    np.testing.assert_array_equal(actual, predict_raw(classifier.model_, X))


def test_prediction_supports_more_than_255_thresholds():
    X = np.random.default_rng(0).random((5000, 1))
    model = (
        GradientBoostingRegressor(preset="plain", max_bins=3000)
        .fit(X, np.sin(300 * X[:, 0]))
        .model_
    )
    assert len(np.unique(model.trees.threshold)) > 300
    np.testing.assert_array_equal(model.predict(X), predict_raw(model, X)[:, 0])


def test_apply_returns_leaf_indices(classifier):
    X = make_mixed_features(300, seed=1)[0]
    leaves = classifier.apply(X)
    assert leaves.shape == (300, 6, 3)
    tree, rows = route_rows(classifier.model_, 4 * 3 + 2, X)
    assert (tree.feature[leaves[:, 4, 2]] == -1).all()
    assert all(row in rows[leaf] for row, leaf in enumerate(leaves[:, 4, 2]))


def test_staged_predictions_match_round_ranges(classifier):
    X, model = make_mixed_features(300, seed=1)[0], classifier.model_
    stages = list(classifier.staged_decision_function(X))
    assert len(stages) == 6
    for n_rounds, raw in enumerate(stages, 1):
        np.testing.assert_array_equal(raw, model.predict_raw(X, rounds=range(n_rounds)))
    np.testing.assert_allclose(stages[1] + model.predict_raw(X, rounds=(2, 6)), stages[5])
    *_, last_stage = classifier.staged_predict_proba(X)
    np.testing.assert_array_equal(last_stage, classifier.predict_proba(X))
    *_, last_stage = classifier.staged_predict(X)
    np.testing.assert_array_equal(last_stage, classifier.predict(X))
    with pytest.raises(ValueError, match="rounds must be a range within 0 to 6"):
        model.predict(X, rounds=(0, 7))


@pytest.mark.parametrize("missing_target", [-5.0, 5.0, 40.0])
def test_missing_value_direction_is_learned(missing_target):
    X = np.tile([1.0, 2.0, np.nan], 100)[:, None]
    model = GradientBoostingRegressor().fit(X, np.tile([-5, 5, missing_target], 100))
    predicted = model.predict([[0.0], [3.0], [np.inf], [np.nan]])
    np.testing.assert_allclose(predicted, [-5, 5, 5, missing_target], atol=0.01)


@pytest.mark.parametrize("threshold", [20, 180])
def test_unseen_missing_value_follows_larger_child(threshold):
    X = np.arange(200.0)[:, None]
    model = GradientBoostingRegressor().fit(X, X[:, 0] < threshold)
    assert model.predict([[np.nan]])[0] == pytest.approx(float(threshold > 100), abs=0.01)


def test_feature_importances_match_variance_fractions():
    model = GradientBoostingRegressor().fit(*make_regression(2000))
    # The terms 3 * x0 and 2 * |x1| have variances 3 and 1/3.
    np.testing.assert_allclose(model.feature_importances_, [0.9, 0.1, 0], atol=0.015)
    assert model.model_.importances("splits").sum() == pytest.approx(1)


def test_model_without_splits_predicts_mean():
    X = np.column_stack([np.ones(50), np.full(50, np.nan)])
    model = GradientBoostingRegressor(n_estimators=2).fit(X, np.arange(50))
    np.testing.assert_allclose(list(model.staged_predict(X + 1)), 24.5)
    np.testing.assert_array_equal(model.feature_importances_, [0, 0])


@pytest.mark.parametrize(
    "copy_estimator", [copy.deepcopy, lambda estimator: pickle.loads(pickle.dumps(estimator))]
)
def test_copied_model_is_equal_and_immutable(classifier, copy_estimator):
    X = make_mixed_features(200, seed=1)[0]
    expected, copied = classifier.predict_proba(X), copy_estimator(classifier)
    np.testing.assert_array_equal(copied.predict_proba(X), expected)
    with pytest.raises(ValueError, match="read-only"):
        copied.model_.trees.value[0] = 1
    with pytest.raises(FrozenInstanceError):
        copied.model_.link = "identity"


@given(st.integers(0, 2**32), st.sampled_from([2, 3, 31, 256, 257]), st.sampled_from([3, 255, 900]))
def test_every_prediction_path_matches_reference(seed, n_leaves, max_bins):
    X, y, cat_features = make_mixed_features(
        1500,
        seed % 5,
        ["continuous", "with_missing", "with_missing", "high_cardinality", "indicator"],
    )
    options = {
        "max_leaf_nodes": n_leaves,
        "max_bins": max_bins,
        "categorical_features": cat_features,
    }
    model = GradientBoostingRegressor(preset="plain", n_estimators=9, min_samples_leaf=1, **options)
    model = model.fit(X, y + 5 * np.isnan(X[:, 1])).model_
    test_types = ["continuous", "with_missing", "continuous", "high_cardinality", "indicator"]
    X = make_mixed_features(700, seed, test_types)[0]
    expected = predict_raw(model, X)[:, 0]
    for n_rows in (1, 2, 9, 64, 65, 300, 700):
        np.testing.assert_array_equal(model.predict(X[:n_rows]), expected[:n_rows])


@pytest.mark.parametrize("case", MODEL_CASES)
def test_small_batch_predictions_match_large_batch(case):
    # Imported here because polars cannot load under ThreadSanitizer.
    import polars as pl

    model, table = get_fitted_model(case).model_, make_frame_data(40, 1)[0]
    table["town"] = table["town"].cat.rename_categories({"é3": "new"})
    expected = model.predict_raw(table)
    for i, record in enumerate(table.to_dict("records")):
        for row in (record, table[i : i + 1], pl.from_pandas(table[i : i + 1])):
            np.testing.assert_array_equal(model.predict_raw(row), expected[i : i + 1])
    with pytest.raises(ValueError, match="lacks 1 training column"):
        model.predict(table[:1].drop(columns="with_missing"))
    X, y = make_regression(500)
    estimator = clone(MODEL_CASES[case][0])
    model = estimator.fit(X, discretize_target(y, 3 - (case == "exponential"))).model_
    for dtype in ("f2", "f4", "f8", ">f8", "g"):
        rows = np.asfortranarray(X.astype(dtype))[::-1]
        expected = model.predict_raw(rows, rounds=range(model.n_rounds))
        for n_rows in (1, 3, 50, 500):
            np.testing.assert_array_equal(model.predict_raw(rows[:n_rows]), expected[:n_rows])


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_prediction_scratch_memory_is_independent_of_row_count(container):
    X, y = make_regression(900)
    model = GradientBoostingClassifier(n_estimators=2).fit(X, discretize_target(y, 9))
    expected, scratch_bytes = model.predict(X), []
    for n_repeats in (300, 1200):
        table = container(np.tile(X, (n_repeats, 1)))
        predicted = model.predict(table)
        scratch_bytes.append(measure_peak_bytes(model.predict, table) - predicted.nbytes)
        np.testing.assert_array_equal(predicted, np.tile(expected, n_repeats))
    assert scratch_bytes[1] < 1.1 * scratch_bytes[0]


@given(
    st.integers(1, 700), st.lists(st.sampled_from([0.1, 0.1, 0.3, 7.0]), min_size=12, max_size=12)
)
def test_weighted_median_handles_exact_ties(n_rows, weights):
    X = make_array_data(n_rows, 1)[0]
    model = replace(get_median_model(), tree_weights=np.array(weights))
    tree_predictions = np.column_stack([model.predict(X, rounds=(i, i + 1)) for i in range(12)])
    integer_weights = np.rint(10 * np.array(weights))
    is_not_greater = tree_predictions[:, None, :] <= tree_predictions[:, :, None]
    cumulative_weights = (is_not_greater * integer_weights).sum(axis=2)
    total_weight = integer_weights.sum()
    lower_median, upper_median = (
        np.where(compare(2 * cumulative_weights, total_weight), tree_predictions, np.inf).min(
            axis=1
        )
        for compare in (np.greater_equal, np.greater)
    )
    actual = model.predict(X)
    assert ((actual == lower_median) | (actual == upper_median) & (len(set(weights)) > 1)).all()
    np.testing.assert_array_equal(list(model.staged_raw(X))[-1], actual)


@cache
def get_median_model():
    return AdaBoostRegressor(n_estimators=12).fit(*make_array_data(500)).model_
