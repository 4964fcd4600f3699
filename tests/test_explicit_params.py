"""An explicit parameter takes effect, the "auto" ones adapt to it, and `params_` reproduces it."""

import pickle

import numpy as np
import pytest
from datasets import assert_same_model
from fake_cluster import fit_distributed
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss

from boostcore import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    cross_validate,
)


def make_noisy_classes(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 8))
    return X, X[:, 0] + X[:, 1] + rng.logistic(size=n_rows) > 0


X, Y = make_noisy_classes(6000)
X_TRAIN, Y_TRAIN = X[:1500], Y[:1500]


def compute_test_loss(**params):
    model = GradientBoostingClassifier(**params).fit(X_TRAIN, Y_TRAIN)
    return log_loss(Y[1500:], model.predict_proba(X[1500:])), model


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 100},
        {"n_estimators": 300},
        {"n_estimators": 1000},
        {"n_estimators": 5000},
        {"n_estimators": 1000, "learning_rate": 0.1},
        {"n_estimators": 1000, "warm_start": True},
        {"n_estimators": 1000, "early_stopping": False},
    ],
    ids=str,
)
def test_explicit_round_count_does_not_overfit(params):
    loss, model = compute_test_loss(**params)
    assert model.n_estimators_ == params["n_estimators"]
    assert loss < 1.04 * compute_test_loss()[0]


@pytest.mark.parametrize("early_stopping", [False, True])
def test_small_round_count_does_not_underfit(early_stopping):
    features, y = make_friedman1(4000, noise=0.5, random_state=0)
    model = GradientBoostingRegressor(n_estimators=10, early_stopping=early_stopping)
    assert model.fit(features[:2000], y[:2000]).score(features[2000:], y[2000:]) > 0.87


@pytest.mark.parametrize("validation_split", ["auto", "last"])
def test_pilot_gives_same_model_on_cluster(validation_split):
    estimator = GradientBoostingClassifier(n_estimators=100, validation_split=validation_split)
    inputs = {"X": X[:600], "y": Y[:600]}
    expected = estimator.fit(**inputs).decision_function(X)
    assert estimator.learning_rate_ < 0.1
    for model in fit_distributed(estimator, [0, 1], [0.4], inputs):
        np.testing.assert_array_equal(model.predict_raw(X), expected)


def test_cross_validation_without_early_stopping_adapts_learning_rate():
    estimator = GradientBoostingClassifier(n_estimators=500, early_stopping=False)
    losses = cross_validate(estimator, X_TRAIN, Y_TRAIN, cv=2).mean_scores["validation_loss"]
    assert losses[-1] < 1.04 * losses.min()


@pytest.mark.parametrize("fit_args", [{}, {"X_val": X[1500:2000], "y_val": Y[1500:2000]}])
def test_large_cap_with_early_stopping_equals_default(fit_args):
    capped, default = (
        GradientBoostingClassifier(**params).fit(X_TRAIN, Y_TRAIN, **fit_args)
        for params in ({"n_estimators": 2000, "early_stopping": True}, {})
    )
    assert_same_model(capped, default)


@pytest.mark.parametrize("estimator_class", [GradientBoostingClassifier, AdaBoostClassifier])
@pytest.mark.parametrize(
    "params", [{"n_iter_no_change": 20}, {"validation_fraction": 0.1}, {"tol": 1e-3}], ids=str
)
def test_early_stopping_param_enables_early_stopping(estimator_class, params):
    model = pickle.loads(pickle.dumps(estimator_class(n_estimators=500, **params)))
    assert model.fit(X_TRAIN, Y_TRAIN).n_estimators_ < 500
    assert model.validation_plan_ != "no validation"


def test_adaboost_pickle_with_numeric_defaults_does_not_stop_early():
    state = AdaBoostClassifier(n_iter_no_change=20, validation_fraction=0.1).__getstate__()
    del state["has_auto_stopping_defaults"]
    model = object.__new__(AdaBoostClassifier)
    model.__setstate__(state)
    assert model.get_params() == AdaBoostClassifier().get_params()


@pytest.mark.parametrize(
    ("params", "has_validation_set"),
    [
        ({"n_iter_no_change": 3, "early_stopping": False}, False),
        ({"tol": 0.1, "early_stopping": False}, True),
        ({"validation_fraction": 0.3}, True),
        ({"validation_split": "last"}, True),
        ({"scoring": "mae"}, False),
        ({"validation_every": 2}, False),
        ({"tweedie_power": 1.2}, False),
        ({"huber_delta": 2.0}, False),
        ({"quantile": 0.8, "loss": "huber", "huber_delta": 2.0}, False),
    ],
    ids=str,
)
def test_unused_param_warns(params, has_validation_set):
    fit_args = {"X_val": X, "y_val": X[:, 0]} if has_validation_set else {}
    with pytest.warns(UserWarning, match=f"^{next(iter(params))}=.* has no effect") as caught:
        GradientBoostingRegressor(n_estimators=2, **params).fit(X, X[:, 0], **fit_args)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("n_rows", "params"),
    [
        (30, {}),
        (600, {}),
        (600, {"random_state": None, "max_depth": 2, "loss": "exponential"}),
        (600, {"scoring": "auc"}),
        (600, {"n_iter_no_change": 5}),
        (600, {"validation_split": "last"}),
        (600, {"warm_start": True}),
        (600, {"preset": "plain"}),
        (600, {"n_estimators": 20}),
        (600, {"n_estimators": 300}),
        (600, {"n_estimators": 50, "early_stopping": True}),
        (60_000, {"max_leaf_nodes": 8}),
        (60_000, {"max_leaf_nodes": 8, "n_estimators": 120}),
    ],
    ids=str,
)
def test_params_attribute_reproduces_fit(n_rows, params):
    features, y = make_noisy_classes(n_rows)
    model = GradientBoostingClassifier(**params).fit(features, y)
    reported_params = pickle.loads(pickle.dumps(model)).params_
    assert_same_model(GradientBoostingClassifier(**reported_params).fit(features, y), model)
    assert_same_model(clone(model).set_params(**reported_params).fit(features, y), model)


def test_params_attribute_is_unchanged_by_set_params():
    model = GradientBoostingClassifier(n_estimators=2, max_depth=2).fit(X_TRAIN, Y_TRAIN)
    assert model.set_params(max_depth=5).params_["max_depth"] == 2
