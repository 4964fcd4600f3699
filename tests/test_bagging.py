"""BaggingClassifier and BaggingRegressor with tree and external base estimators."""

import os

import numpy as np
import pandas as pd
import pytest
from datasets import discretize_target, make_regression
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from boostcore import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    GradientBoostingRegressor,
)


def make_six_feature_data(n_rows):
    X, y = make_regression(n_rows)
    return np.column_stack([X, make_regression(n_rows, 1)[0]]), y


@pytest.mark.parametrize(
    "base_estimator", [None, LinearRegression(), KNeighborsRegressor(3)], ids=str
)
@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("bootstrap_features", [True, False])
def test_base_estimators_fit_only_sampled_rows_and_columns(
    base_estimator, bootstrap, bootstrap_features
):
    X, y = make_six_feature_data(200)
    options = {"bootstrap": bootstrap, "bootstrap_features": bootstrap_features, "oob_score": True}
    bagging = BaggingRegressor(base_estimator, 6, max_samples=0.4, max_features=4, **options)
    bagging.fit(X, y)
    patches = list(
        zip(
            bagging.estimators_,
            bagging.estimators_samples_,
            bagging.estimators_features_,
            strict=True,
        )
    )
    assert all((len(rows), len(columns)) == (80, 4) for _, rows, columns in patches)
    assert any(len(set(rows)) < 80 for _, rows, _ in patches) == bootstrap
    assert any(len(set(columns)) < 4 for *_, columns in patches) == bootstrap_features
    estimator_predictions = np.array(
        [estimator.predict(X[:, columns]) for estimator, _, columns in patches]
    )
    np.testing.assert_allclose(bagging.predict(X), estimator_predictions.mean(axis=0))
    for predicted, score, (estimator, rows, columns) in zip(
        estimator_predictions, bagging.estimator_oob_scores_, patches, strict=True
    ):
        if base_estimator is None:
            np.testing.assert_array_equal(predicted[rows], y[rows])
        else:
            standalone = type(base_estimator)(**base_estimator.get_params()).fit(
                X[rows][:, columns], y[rows]
            )
            np.testing.assert_allclose(predicted, standalone.predict(X[:, columns]), atol=1e-8)
        oob_rows = np.setdiff1d(np.arange(200), rows)
        assert score == pytest.approx(estimator.score(X[oob_rows][:, columns], y[oob_rows]))


def test_pasting_samples_rows_uniformly_and_retains_weights():
    X, weights = np.zeros((20, 1)), np.arange(1.0, 21) / 3
    bagging = BaggingRegressor(n_estimators=1000, max_samples=5, bootstrap=False)
    bagging.fit(X, weights, weights)
    samples = np.array(bagging.estimators_samples_)
    np.testing.assert_allclose(np.bincount(samples.ravel()), 250, atol=55)
    means = (weights[samples] ** 2).sum(axis=1) / weights[samples].sum(axis=1)
    assert bagging.predict(X[:1]) == pytest.approx(means.mean())


@pytest.mark.parametrize(
    "base_estimator", [DecisionTreeClassifier(max_depth=2), KNeighborsClassifier()], ids=str
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_hard_and_soft_voting_match_reference(base_estimator, n_classes):
    X, y = make_regression(300, noise_scale=1)
    y = np.array([*"abc"])[discretize_target(y, n_classes)]
    soft, hard = (
        BaggingClassifier(base_estimator, 7, voting=voting).fit(X, y) for voting in ("auto", "hard")
    )
    probabilities = np.mean([estimator.predict_proba(X) for estimator in soft.estimators_], axis=0)
    votes = np.mean(
        [estimator.predict(X)[:, None] == soft.classes_ for estimator in soft.estimators_], axis=0
    )
    assert not np.allclose(probabilities, votes)
    np.testing.assert_allclose(soft.predict_proba(X), probabilities)
    np.testing.assert_allclose(hard.predict_proba(X), votes)
    np.testing.assert_array_equal(hard.predict(X), hard.classes_[votes.argmax(axis=1)])


def test_estimator_without_predict_proba_supports_only_hard_voting():
    X, y = make_regression(200)
    bagging = BaggingClassifier(RidgeClassifier()).fit(X, y > 1)
    scores = np.mean([estimator.decision_function(X) for estimator in bagging.estimators_], axis=0)
    np.testing.assert_allclose(bagging.decision_function(X), scores)
    assert bagging.score(X, y > 1) > 0.85
    with pytest.raises(ValueError, match="RidgeClassifier has no predict_proba"):
        BaggingClassifier(RidgeClassifier(), voting="soft").fit(X, y > 1)


def test_class_missing_from_bag_retains_probability_column():
    X, y = np.arange(40.0)[:, None], np.r_[0, [1] * 20, [2] * 19]
    bagging = BaggingClassifier(KNeighborsClassifier(1), 30).fit(X, y)
    n_bags_with_row = sum(0 in rows for rows in bagging.estimators_samples_)
    assert 0 < n_bags_with_row < 30
    np.testing.assert_allclose(
        bagging.predict_proba(X[:1]), [[n_bags_with_row / 30, 1 - n_bags_with_row / 30, 0]]
    )


def test_external_estimator_accepts_dataframe_and_sparse_input():
    X, y = make_six_feature_data(300)
    frame, options = pd.DataFrame(X, columns=[*"abcdef"]), {"max_features": 0.5}
    expected = BaggingClassifier(LogisticRegression(), **options).fit(X, y > 1).predict_proba(X)
    bagging = BaggingClassifier(LogisticRegression(), **options).fit(frame, y > 1)
    np.testing.assert_allclose(bagging.predict_proba(frame[[*"fedcba"]]), expected, atol=1e-6)
    np.testing.assert_allclose(
        bagging.fit(sparse.coo_matrix(X), y > 1).predict_proba(X), expected, atol=1e-6
    )
    with pytest.raises(ValueError, match="X has 7 features"):
        bagging.predict(np.c_[X, y])


def test_warm_start_with_boosting_base_estimator_matches_single_fit():
    X, y = make_regression(300)
    base_estimator = GradientBoostingRegressor(n_estimators=5, subsample=0.5)
    warm_started = (
        BaggingRegressor(base_estimator, 2, warm_start=True).fit(X, y).set_params(n_estimators=4)
    )
    single_fit = BaggingRegressor(base_estimator, 4).fit(X, y)
    np.testing.assert_array_equal(warm_started.fit(X, y).predict(X), single_fit.predict(X))
    assert len({estimator.random_state for estimator in single_fit.estimators_}) == 4


def test_bagging_is_independent_of_process_count():
    X, y = make_regression(200)
    serial, parallel = (
        BaggingRegressor(LinearRegression(), n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2)
    )
    np.testing.assert_allclose(serial.predict(X), parallel.predict(X), 1e-12)


def test_fast_base_estimators_are_fitted_in_process():
    class RecordingRegressor(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.pid_ = os.getpid()
            return self

        def predict(self, X):
            return np.zeros(len(X))

    bagging = BaggingRegressor(RecordingRegressor()).fit(*make_regression(50))
    assert {estimator.pid_ for estimator in bagging.estimators_} == {os.getpid()}


@pytest.mark.parametrize(
    ("bagging", "error", "message"),
    [
        (BaggingRegressor(max_features=4), ValueError, "only 3 features"),
        (
            BaggingRegressor(max_samples=60, bootstrap=False),
            ValueError,
            "maximum with bootstrap=False is 50",
        ),
        (
            BaggingRegressor(KNeighborsRegressor(), bootstrap=False),
            TypeError,
            "does not accept sample_weight",
        ),
        (BaggingRegressor(LogisticRegression()), TypeError, "must be a regressor"),
    ],
)
def test_invalid_param_raises(bagging, error, message):
    with pytest.raises(error, match=message):
        bagging.fit(*make_regression(50), np.arange(1, 51))


def test_single_class_bag_predicts_its_class():
    X, y = make_regression(100)[0], np.arange(100) == 0
    bagging = BaggingClassifier(AdaBoostClassifier(n_estimators=2), 12).fit(X, y)
    assert any(0 not in rows for rows in bagging.estimators_samples_)
    assert bagging.score(X, y) >= 0.99


def test_bootstrap_features_repeats_dataframe_columns():
    X, y = make_six_feature_data(100)
    bagging = BaggingRegressor(KNeighborsRegressor(), 3, bootstrap_features=True)
    frame = pd.DataFrame(X, columns=[*"abcdef"])
    np.testing.assert_allclose(bagging.fit(frame, y).predict(frame), bagging.fit(X, y).predict(X))


def test_external_estimator_rejects_oob_score_after_warm_start():
    bagging = BaggingRegressor(LinearRegression(), oob_score=True, warm_start=True)
    bagging.fit(*make_regression(50))
    with pytest.raises(ValueError, match="After a warm start"):
        bagging.set_params(n_estimators=11).fit(*make_regression(50))


class MeanRegressor(RegressorMixin, BaseEstimator):
    """Predict the mean target. `fit` has no `sample_weight`."""

    def fit(self, X, y):
        self.mean_, self.n_rows_ = y.mean(), len(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def test_capped_row_retains_weight_in_estimator_without_sample_weight():
    X, y = make_regression(500)[0], (np.arange(500) == 0) * 1.0
    actual, expected = (
        BaggingRegressor(base_estimator, 16).fit(X, y, 1 + 999 * y).predict(X[:1])
        for base_estimator in (MeanRegressor(), DummyRegressor())
    )
    assert actual == pytest.approx(expected)
    assert actual > 0.5
    bagging = BaggingRegressor(MeanRegressor(), 16).fit(X, y, 1 + 1e9 * y)
    assert bagging.predict(X[:1]) > 0.8
    assert max(estimator.n_rows_ for estimator in bagging.estimators_) <= 17 * 500


@pytest.mark.parametrize("base_estimator", [None, KNeighborsClassifier(1)], ids=str)
@pytest.mark.parametrize("options", [{}, {"bootstrap": False, "max_samples": 0.5}], ids=str)
def test_duplicate_rows_are_out_of_bag_together(base_estimator, options):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.random((300, 5)), (6, 1)), np.tile(rng.integers(0, 2, 300), 6)
    bagging = BaggingClassifier(base_estimator, oob_score=True, **options).fit(X, y)
    assert not np.isnan(bagging.oob_decision_function_).any()
    assert bagging.oob_score_ < 0.62
    assert {len(rows) for rows in bagging.estimators_samples_} == {900 if options else 1800}


def test_warm_start_without_new_estimators_rejects_other_rows():
    X, y = make_regression(50)
    bagging = BaggingRegressor(LinearRegression(), warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="adds no estimator"):
        bagging.fit(X.copy(), y)
    with pytest.raises(ValueError, match="keeps all n_estimators=10"):
        bagging.fit(X + 1, y)


def test_warm_start_of_external_estimator_continues_on_batch_that_lacks_class():
    X = np.random.default_rng(0).random((300, 1))
    y = (X[:, 0] * 3).astype(int)
    bagging = BaggingClassifier(KNeighborsClassifier(), warm_start=True).fit(X, y)
    bagging.set_params(n_estimators=12).fit(X[y != 1], y[y != 1])
    assert bagging.predict_proba(X).shape == (300, 3)
    assert bagging.score(X, y) > 0.95
