"""Voting estimators, and the handling of base estimators that they share with stacking."""

import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from datasets import discretize_target, make_mixed_features, make_regression
from scipy.stats import binom
from sklearn import config_context, ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from stubs import FailingClassifier

from boostcore import (
    AdaBoostClassifier,
    BaggingClassifier,
    Dataset,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from boostcore._data.binning.in_memory import _BinningTask


def make_base_estimators():
    return [
        ("forest", RandomForestClassifier(8)),
        ("booster", GradientBoostingClassifier(n_estimators=5)),
        ("ada", AdaBoostClassifier(n_estimators=5)),
    ]


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("weights", [None, [0.5, 2, 1, 9, 1.5]])
def test_classifier_matches_sklearn(voting, weights):
    X, y = make_regression(400, noise_scale=1)
    y, row_weights = np.array([*"xyz"])[discretize_target(y, 3)], 1 + np.arange(400) % 3
    base_estimators = [*make_base_estimators(), ("dropped", "drop"), ("bayes", GaussianNB())]
    actual, reference = (
        estimator_class(base_estimators, voting=voting, weights=weights).fit(
            X, y, sample_weight=row_weights
        )
        for estimator_class in (VotingClassifier, ensemble.VotingClassifier)
    )
    np.testing.assert_array_equal(actual.predict(X), reference.predict(X))
    np.testing.assert_array_equal(actual.transform(X), reference.transform(X))
    assert hasattr(actual, "predict_proba") == (voting == "soft")
    assert actual.named_estimators_.keys() == reference.named_estimators_.keys()


def test_regressor_predicts_weighted_mean():
    X, y = make_regression(300)
    base_estimators = [("forest", RandomForestRegressor(5)), ("linear", LinearRegression())]
    forest, linear = (base_estimator.fit(X, y).predict(X) for _, base_estimator in base_estimators)
    actual = VotingRegressor(base_estimators, weights=[3, 1]).fit(X, y).predict(X)
    np.testing.assert_allclose(actual, (3 * forest + linear) / 4)


class StubVoter(ClassifierMixin, BaseEstimator):
    """Predict the label that is stored in `X[:, column]`."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, self.column]


@pytest.mark.parametrize(("n_voters", "error"), [(3, 0.3), (11, 0.25), (25, 0.4), (11, 0.6)])
def test_majority_vote_error_matches_binomial_distribution(n_voters, error):
    rng, n_rows = np.random.default_rng(0), 40_000
    y = rng.integers(0, 2, n_rows)
    X = y[:, None] ^ (rng.random((n_rows, n_voters)) < error)
    voters = [(f"voter {i}", StubVoter(i)) for i in range(n_voters)]
    ensemble_model = VotingClassifier(voters).fit(X, y)
    expected_error = binom.sf(n_voters // 2, n_voters, error)
    standard_error = np.sqrt(expected_error * (1 - expected_error) / n_rows)
    assert 1 - ensemble_model.score(X, y) == pytest.approx(expected_error, abs=4 * standard_error)


@pytest.mark.parametrize("estimator_class", [VotingClassifier, StackingClassifier])
def test_base_estimators_and_folds_reuse_binning(estimator_class, monkeypatch):
    original, calls = _BinningTask.run, []
    monkeypatch.setattr(
        _BinningTask,
        "run",
        lambda *args: calls.append(args[0].fit_params.max_bins) or original(*args),
    )
    X, y = make_regression(300)
    few_bins_estimator = ("few_bins", RandomForestClassifier(3, max_bins=8))
    model = estimator_class(
        [*make_base_estimators(), few_bins_estimator, ("linear", LogisticRegression())]
    ).fit(X, y > 1)
    assert sorted(calls) == [8, 255]
    assert model.score(X, y > 1) > 0.9


@pytest.mark.parametrize("estimator_class", [VotingClassifier, StackingClassifier])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_base_estimators_respect_ensemble_n_jobs(estimator_class, n_jobs, monkeypatch):
    start, max_threads = threading.Thread.start, [0]

    def count_and_start(thread):
        start(thread)
        max_threads[0] = max(
            max_threads[0],
            sum(other_thread.name == "boostcore" for other_thread in threading.enumerate()),
        )

    monkeypatch.setattr(threading.Thread, "start", count_and_start)
    X, y, _ = make_mixed_features(20_000)
    base_estimators = [
        (name, base_estimator.set_params(n_jobs=8))
        for name, base_estimator in make_base_estimators()
    ]
    estimator_class(base_estimators, n_jobs=n_jobs).fit(X, y > 2).predict(X)
    assert max_threads[0] == n_jobs - 1


def test_voting_accepts_dataframe_and_dataset():
    X, y = make_regression(300)
    X = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", None)})
    ensemble_model = VotingClassifier(make_base_estimators(), voting="soft")
    expected = ensemble_model.fit(X, y > 1).predict_proba(X[["kind", "size"]])
    assert ensemble_model.feature_names_in_.tolist() == ["size", "kind"]
    np.testing.assert_array_equal(ensemble_model.fit(Dataset(X, y > 1)).predict_proba(X), expected)
    with pytest.raises(TypeError, match="the estimator 'bayes' cannot read"):
        VotingClassifier([("bayes", GaussianNB())]).fit(Dataset(X, y > 1))


@pytest.mark.parametrize(
    ("base_estimator", "options", "message"),
    [
        (
            RidgeClassifier(),
            {"voting": "soft"},
            r"'second' \(RidgeClassifier\) has no predict_proba",
        ),
        (GaussianNB(), {"weights": [1, 2, 3]}, "weights has 3 entries for 2 estimators"),
        (GaussianNB(), {"weights": [1, -2]}, "weights contains a negative"),
        (GaussianNB(), {"voting": "invalid"}, "'voting' parameter"),
        (KNeighborsClassifier(), {}, "'second' .* does not accept sample_weight"),
        (LinearRegression(), {}, "should be a classifier"),
    ],
)
def test_invalid_param_raises_before_training(base_estimator, options, message):
    ensemble_model = VotingClassifier(
        [("first", FailingClassifier()), ("second", base_estimator)], **options
    )
    with pytest.raises((ValueError, TypeError), match=message):
        ensemble_model.fit([[0], [1]], [0, 1], [1, 2])


@pytest.mark.parametrize(
    "estimator_class",
    [VotingClassifier, partial(VotingClassifier, voting="soft"), StackingClassifier],
)
@pytest.mark.parametrize("labels", [[-1, 1], [1, 2], ["u", "v"]], ids=str)
def test_frozen_estimators_predict_original_labels(estimator_class, labels):
    X, y = make_regression(200)
    y = np.array(labels)[discretize_target(y, 2)]
    frozen = FrozenEstimator(GaussianNB().fit(X, y))
    assert estimator_class([("frozen", frozen)]).fit(X, y).score(X, y) > 0.85


@pytest.mark.parametrize("estimator_class", [VotingClassifier, StackingClassifier])
def test_sample_weight_reaches_searches_and_routed_pipelines(estimator_class):
    X, y = make_regression(200)
    y, weights = y > 1, np.where(y > 1, 30.0, 1.0)
    expected = GaussianNB().fit(X, y, weights).class_prior_
    search = GridSearchCV(GaussianNB(), {})
    model = estimator_class([("search", search)]).fit(X, y, weights)
    np.testing.assert_allclose(model.estimators_[0].best_estimator_.class_prior_, expected)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(GaussianNB().set_fit_request(sample_weight="alias"))
        model = estimator_class([("pipeline", pipeline)]).fit(X, y, alias=weights)
    np.testing.assert_allclose(model.estimators_[0][-1].class_prior_, expected)


@pytest.mark.parametrize("class_weight", [{1: 50}, {0: 7, 1: 50, 2: 1}], ids=str)
def test_base_estimator_class_weight_uses_original_labels(class_weight):
    X, y = make_regression(300, noise_scale=3)
    y, base_estimator = discretize_target(y, 2) + 1, LogisticRegression(class_weight=class_weight)
    expected = LogisticRegression(class_weight={1: 50}).fit(X, y).predict_proba(X)
    ensemble_model = VotingClassifier([("a", make_pipeline(base_estimator))], voting="soft")
    ensemble_model.fit(X, y)
    np.testing.assert_allclose(ensemble_model.predict_proba(X), expected)
    stack = StackingClassifier([("a", base_estimator)], [[base_estimator], base_estimator])
    stack.fit(X, y)
    np.testing.assert_allclose(stack.estimators_[0].predict_proba(X), expected)
    for upper_estimator in (
        stack.final_estimator_.estimators_[0],
        stack.final_estimator_.final_estimator_,
    ):
        assert upper_estimator.class_weight[0] == 50
    prefit = StackingClassifier(
        [("a", LogisticRegression(class_weight={1: 50}).fit(X, y))], cv="prefit"
    ).fit(X, y)
    np.testing.assert_allclose(prefit.estimators_[0].predict_proba(X), expected)
    assert base_estimator.class_weight == class_weight


@pytest.mark.parametrize("estimator_class", [VotingClassifier, StackingClassifier])
@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(LogisticRegression(), {"class_weight": [{1: 9}]}, cv=2),
        RandomizedSearchCV(
            Pipeline([("step", LogisticRegression())]),
            [{"step__class_weight": np.array([{1: 9}])}],
            n_iter=1,
            cv=2,
        ),
        GridSearchCV(
            Pipeline([("step", GaussianNB())]),
            {"step": [LogisticRegression(class_weight={1: 9})]},
            cv=2,
        ),
    ],
    ids=["grid", "distributions", "candidate_estimator"],
)
def test_searched_class_weight_uses_original_labels(estimator_class, search):
    X, y = np.random.default_rng(0).random((200, 2)), np.array([1, 2] * 100)
    description = repr(search)
    expected = LogisticRegression(class_weight={1: 9}).fit(X, y).predict_proba(X)
    model = estimator_class([("search", search)]).fit(X, y)
    np.testing.assert_allclose(model.estimators_[0].predict_proba(X), expected)
    assert repr(search) == description


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_frozen_estimator_with_labels_that_resemble_indices(voting):
    y = np.arange(90) % 3 + 1
    X, rows = y[:, None] + np.random.default_rng(0).random((90, 1)) / 10, y < 3
    frozen = FrozenEstimator(GaussianNB().fit(X[rows], y[rows]))
    for base_estimator in (frozen, make_pipeline(frozen)):
        model = VotingClassifier([("frozen", base_estimator)], voting=voting).fit(X, y)
        np.testing.assert_array_equal(model.predict(X[rows]), y[rows])


@pytest.mark.parametrize(
    ("estimator_class", "method"),
    [
        (VotingClassifier, "predict"),
        (partial(VotingClassifier, voting="soft"), "predict"),
        (partial(VotingClassifier, voting="soft"), "predict_proba"),
        (StackingClassifier, "predict"),
        (StackingClassifier, "predict_proba"),
        (StackingClassifier, "decision_function"),
        (lambda estimators: BaggingClassifier(estimators[0][1], 2), "predict"),
    ],
)
def test_prediction_that_overlaps_refit_uses_one_fit(estimator_class, method):
    pending_refits = []

    class RefittingClassifier(GaussianNB):
        def _joint_log_likelihood(self, X):
            if pending_refits:
                pending_refits.pop()()
            return super()._joint_log_likelihood(X)

    X = np.random.default_rng(0).random((90, 2))
    model = estimator_class([("bayes", RefittingClassifier())]).set_params(n_jobs=1)
    expected = getattr(model.fit(X, np.where(X[:, 0] > 0.5, "a", "b")), method)(X)
    pending_refits.append(lambda: model.fit(X, (X[:, 1] * 3).astype(int)))
    np.testing.assert_array_equal(getattr(model, method)(X), expected)
    assert model.classes_.tolist() == [0, 1, 2]
