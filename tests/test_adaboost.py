"""AdaBoost estimators: weak learners, termination, weights and parameter validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features, make_regression
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.datasets import load_breast_cancer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from boostcore import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    Dataset,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)

ALGORITHMS = ["discrete", "real", "r2"]


def make_adaboost(algorithm, estimator=None, **params):
    if algorithm == "r2":
        return AdaBoostRegressor(estimator, **params)
    return AdaBoostClassifier(estimator, algorithm=algorithm, **params)


def make_target(algorithm, y, n_classes=2):
    return y if algorithm == "r2" else discretize_target(y, n_classes)


class ExternalClassifier(DecisionTreeClassifier):
    """AdaBoost treats a subclass as an external estimator instead of using its compiled trees."""


class ExternalRegressor(DecisionTreeRegressor):
    pass


@pytest.mark.parametrize(
    ("algorithm", "n_classes"), [("discrete", 2), ("discrete", 4), ("r2", 0)], ids=str
)
def test_compiled_and_external_trees_give_same_ensemble(algorithm, n_classes):
    X, y = make_regression(900, noise_scale=1)
    X, y = (X * 10).round(), make_target(algorithm, y, n_classes)
    if n_classes:
        tree_classes = DecisionTreeClassifier, ExternalClassifier
    else:
        tree_classes = DecisionTreeRegressor, ExternalRegressor
    options = {"n_estimators": 15, "resample": False, "early_stopping": False}
    inputs = {"X": X[:600], "y": y[:600], "X_val": X[600:], "y_val": y[600:]}
    compiled, external = (
        make_adaboost(algorithm, tree_class(max_depth=2), **options).fit(**inputs)
        for tree_class in tree_classes
    )
    assert hasattr(compiled, "model_")
    assert not hasattr(external, "model_")
    for name, values in compiled.history_.items():
        np.testing.assert_allclose(values, external.history_[name], 1e-7, err_msg=name)
    for actual, expected in zip(
        compiled.staged_predict(X), external.staged_predict(X), strict=True
    ):
        np.testing.assert_allclose(actual, expected, 1e-7)
    np.testing.assert_allclose(compiled.sample_weight_, external.sample_weight_, 1e-7)
    np.testing.assert_allclose(compiled.feature_importances_, external.feature_importances_, 1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("weak_learner", "options"),
    [
        (SVC(), {}),
        (LogisticRegression(), {"algorithm": "real"}),
        (GaussianNB(), {"resample": True}),
        (KNeighborsClassifier(15), {"algorithm": "real", "learning_rate": 0.3}),
        (MLPClassifier((8,), solver="lbfgs", max_iter=20), {}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_adaboost_accepts_external_classifiers(weak_learner, options):
    X, y = make_regression(900)
    y = np.array(["low", "mid", "high"])[discretize_target(y, 3)]
    model, refitted = (
        AdaBoostClassifier(weak_learner, n_estimators=4, **options).fit(X[:600], y[:600])
        for _ in range(2)
    )
    assert model.score(X[600:], y[600:]) > 0.7
    np.testing.assert_array_equal(model.predict_proba(X), refitted.predict_proba(X))
    errors = [1 - score for score in model.staged_score(X[:600], y[:600])]
    np.testing.assert_allclose(model.history_["train_error"], errors, atol=1e-12)


def test_real_adaboost_damps_overconfident_learner():
    X, y = load_breast_cancer(return_X_y=True)
    model = AdaBoostClassifier(GaussianNB(), algorithm="real").fit(X, y)
    errors = model.history_["train_error"]
    assert 1 - model.score(X, y) == pytest.approx(errors[-1])
    assert errors[-1] < errors[0] / 2
    assert model.history_["normalizer"].max() < 1.0001


def test_weak_learner_receives_weights_with_unit_mean():
    X, y = make_regression(300)
    first = AdaBoostClassifier(LogisticRegression(), n_estimators=1).fit(X, y > 1).estimators_[0]
    np.testing.assert_allclose(first.coef_, LogisticRegression().fit(X, y > 1).coef_)


def test_external_estimator_receives_text_and_sparse_input():
    texts, y = ["good fine", "bad poor", "fine day", "poor day", "day"] * 8, [1, 0, 1, 0, 1] * 8
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    assert AdaBoostClassifier(pipeline, early_stopping=True).fit(texts, y).score(texts, y) == 1
    X = sparse.coo_matrix(CountVectorizer().fit_transform(texts))
    assert AdaBoostClassifier(MultinomialNB(), resample=True).fit(X, y).score(X, y) == 1


def test_resampling_retains_every_class():
    X, y = make_regression(200)
    y = np.r_[2, y[1:] > 1]
    model = AdaBoostClassifier(GaussianNB(), resample=True, algorithm="real", n_estimators=8)
    assert all(len(base_estimator.classes_) == 3 for base_estimator in model.fit(X, y).estimators_)


class ScriptedErrorEstimator(BaseEstimator):
    """Mispredict the 20% of rows with the lowest weights for five fits, and none afterwards.

    Column 0 of X must hold the row index.
    """

    n_fits = 0

    def fit(self, X, y, sample_weight):
        self.classes_, self.predictions_ = np.unique(y), np.array(y)
        ScriptedErrorEstimator.n_fits += 1
        if ScriptedErrorEstimator.n_fits < 6:
            lowest_weight_rows = np.argsort(sample_weight + 1e-9 * X[:, 1])[: len(y) // 5]
            wrong_labels = (self.predictions_[lowest_weight_rows] + 1) % len(self.classes_)
            self.predictions_[lowest_weight_rows] = wrong_labels
        return self

    def predict(self, X):
        return self.predictions_[X[:, 0].astype(int)]


class ScriptedErrorClassifier(ClassifierMixin, ScriptedErrorEstimator):
    def predict_proba(self, X):
        return np.eye(len(self.classes_))[self.predict(X)] * 0.6 + 0.4 / len(self.classes_)


class ScriptedErrorRegressor(RegressorMixin, ScriptedErrorEstimator):
    pass


@pytest.mark.parametrize(
    ("algorithm", "n_classes"),
    [(algorithm, n_classes) for algorithm in ALGORITHMS for n_classes in (2, 3)],
)
def test_perfect_learner_in_later_round_determines_predictions(algorithm, n_classes):
    X, y = np.c_[np.arange(90), np.random.default_rng(0).random(90)], np.arange(90) % n_classes
    ScriptedErrorEstimator.n_fits = 0
    weak_learner = ScriptedErrorRegressor() if algorithm == "r2" else ScriptedErrorClassifier()
    model = make_adaboost(algorithm, weak_learner, n_estimators=500, resample=False).fit(X, y)
    assert model.n_estimators_ == 6
    assert model.estimator_errors_[-1] == model.history_["train_error"][-1] == 0
    model.estimators_[-1].predictions_ = changed_labels = (y + 1) % n_classes
    np.testing.assert_array_equal(model.predict(X), changed_labels)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_perfect_first_tree_ends_training(algorithm):
    X = np.arange(200.0)[:, None] // 50
    y = (X[:, 0] > 1) * 0.1 if algorithm == "r2" else X[:, 0] > 1
    model = make_adaboost(algorithm).fit(X, y)
    assert model.n_estimators_ == 1
    np.testing.assert_array_equal(model.predict(X), y)
    assert all(np.isfinite(values).all() for values in model.history_.values())
    if algorithm != "r2":
        assert model.predict_proba(X).max(axis=1).min() > 0.99


@pytest.mark.parametrize("algorithm", ["discrete", "real"])
@pytest.mark.parametrize("weak_learner", [None, DummyClassifier()])
def test_chance_level_first_learner_raises(algorithm, weak_learner):
    X, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1)), np.tile([0, 1, 1, 0], 50)
    with pytest.raises(ValueError, match="first weak learner is no better than chance"):
        AdaBoostClassifier(weak_learner, algorithm=algorithm).fit(X, y)


def test_chance_level_later_learner_ends_training():
    X = np.arange(300)[:, None] % 2
    y = X[:, 0] ^ (np.arange(300) % 10 < 2)
    model = AdaBoostClassifier(validation_every=5).fit(X, y, X_val=X, y_val=y)
    assert model.n_estimators_ == 1
    np.testing.assert_allclose(model.history_["validation_error"], [0.2])


def test_r2_retains_learner_with_equal_residuals():
    X = np.repeat(np.arange(50.0), 2)[:, None]
    model = AdaBoostRegressor(LinearRegression(), resample=False).fit(X, X[:, 0] + [-1, 1] * 50)
    assert model.n_estimators_ == 1
    np.testing.assert_allclose(model.predict(X), X[:, 0], atol=1e-9)


@pytest.mark.parametrize("algorithm", ["discrete", "real"])
def test_adaboost_is_numerically_stable_for_10000_rounds(algorithm):
    X = np.random.default_rng(0).random((250, 3))
    y = X[:, 0] + X[:, 1] > 1
    model = AdaBoostClassifier(n_estimators=10_000, algorithm=algorithm).fit(X, y)
    bound = model.history_["bound"]
    assert model.n_estimators_ == 10_000
    assert bound[-1] < bound[5000] / 1e10
    assert model.sample_weight_.min() > 0
    assert model.margins(X, y).min() > 0
    assert np.isfinite(model.predict_proba(X)).all()
    loss = np.exp(-np.abs(model.decision_function(X))).mean()
    assert bound[-1] == pytest.approx(loss, rel=1e-5, abs=0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("learning_rate", [1e-9, 5, 1e4])
def test_extreme_learning_rates_give_finite_predictions(algorithm, learning_rate):
    X, y = make_regression(500)
    model = make_adaboost(algorithm, learning_rate=learning_rate).fit(X, make_target(algorithm, y))
    assert model.sample_weight_.sum() == pytest.approx(1)
    assert np.isfinite(model.model_.predict_raw(X)).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_early_stopping_restores_best_round_and_sample_weights(algorithm):
    X, y = make_regression(1200, noise_scale=2)
    y, weights = make_target(algorithm, y, 3), np.arange(600) % 3
    model = make_adaboost(algorithm, n_estimators=2000, n_iter_no_change=15, learning_rate=0.3)
    model.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:], sample_weight_val=weights)
    errors = model.history_["validation_error"]
    assert model.n_estimators_ == errors.argmin() + 1 < len(errors) <= errors.argmin() + 16
    residuals = model.predict(X[600:]) - y[600:].astype(float)
    residuals = residuals**2 if algorithm == "r2" else residuals != 0
    assert errors.min() == pytest.approx(np.average(residuals, weights=weights))
    truncated = make_adaboost(algorithm, n_estimators=model.n_estimators_, learning_rate=0.3)
    assert_same_model(model, truncated.fit(X[:600], y[:600]))
    np.testing.assert_array_equal(model.sample_weight_, truncated.sample_weight_)


def test_excluded_rows_have_zero_sample_weight():
    X, y = make_regression(1000, noise_scale=1)
    model = AdaBoostClassifier(early_stopping=True).fit(X, y > 1, np.arange(1000) >= 200)
    assert not model.sample_weight_[:200].any()
    assert np.count_nonzero(model.sample_weight_) == 720


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("resample", [False, True])
def test_integer_weights_match_repeated_rows(algorithm, resample):
    n_rows = 120 if resample else 1500
    X, y, cat_features = make_mixed_features(n_rows)
    y, weights = make_target(algorithm, y), np.random.default_rng(0).integers(0, 4, n_rows)
    rows = np.repeat(np.arange(n_rows), weights)[::-1]
    options = {"n_estimators": 10, "resample": resample, "categorical_features": cat_features}
    weighted = make_adaboost(algorithm, **options).fit(X, y, weights)
    repeated = make_adaboost(algorithm, **options).fit(X[rows], y[rows])
    np.testing.assert_allclose(weighted.model_.predict_raw(X), repeated.model_.predict_raw(X), 1e-7)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("depth", [1, 7])
def test_adaboost_is_independent_of_thread_count(algorithm, depth):
    X, y, cat_features = make_mixed_features(40_000)
    y = make_target(algorithm, y, 3)
    tree_class = DecisionTreeRegressor if algorithm == "r2" else DecisionTreeClassifier
    options = {"n_estimators": 6, "categorical_features": cat_features}
    serial, parallel = (
        make_adaboost(algorithm, tree_class(max_depth=depth), n_jobs=n_jobs, **options).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert_same_model(serial, parallel)
    np.testing.assert_equal(serial.history_, parallel.history_)


def test_adaboost_supports_dataframe_dataset_and_pickle():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice([*"abcdefgh", None], 900), "size": rng.random(900)})
    X.loc[::5, "size"] = np.nan
    y = np.where(X["town"].isin([*"bdg"]) | X["size"].isna(), "yes", "no")
    model = AdaBoostClassifier().fit(X, y)
    assert model.score(X[["size", "town"]], y) == 1
    assert model.margins(Dataset(X, y)).min() > 0
    assert_same_model(model, AdaBoostClassifier().fit(Dataset(X, y)))
    assert len(model.estimators_) == model.n_estimators_
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(
        restored.estimators_[3].predict(X), model.estimators_[3].predict(X)
    )


def test_weak_tree_params_are_applied():
    X, y = make_regression(600)
    weak_learner = DecisionTreeClassifier(max_depth=1, max_bins=4, class_weight={True: 1e6})
    model = AdaBoostClassifier(weak_learner, n_estimators=1).fit(X, y > -1)
    assert len(model.model_.trees.bin_edges[0]) == 3
    assert model.predict(X).all()


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (AdaBoostClassifier(SVC(), algorithm="real"), TypeError, "SVC has no predict_proba"),
        (AdaBoostClassifier(LinearRegression()), TypeError, "must be a classifier"),
        (AdaBoostRegressor(DecisionTreeClassifier()), TypeError, "must be a regressor"),
        (AdaBoostClassifier(SVC), TypeError, "must be a scikit-learn estimator"),
        (AdaBoostClassifier(algorithm="SAMME"), ValueError, "'discrete', 'real'"),
        (AdaBoostRegressor(loss="huber"), ValueError, "loss must be"),
        (AdaBoostRegressor(n_estimators="auto"), ValueError, "n_estimators must be"),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=0)), ValueError, "max_depth must"),
    ],
)
def test_invalid_param_raises(estimator, error, message):
    with pytest.raises(error, match=message):
        estimator.fit([[0], [1]], [0, 1])


def test_external_estimator_rejects_dataset():
    with pytest.raises(TypeError, match="only boostcore's trees can read"):
        AdaBoostClassifier(SVC()).fit(Dataset([[0], [1]], [0, 1]))
