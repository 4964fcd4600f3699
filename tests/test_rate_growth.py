"""The parameter `learning_rate_growth`."""

import numpy as np
import pytest
from datasets import assert_same_model, make_regression

from boostcore import GradientBoostingRegressor as Regressor

X, Y = make_regression(1000)


@pytest.mark.parametrize(
    "params", [{}, {"loss": "absolute_error"}, {"linear_leaves": True}], ids=str
)
@pytest.mark.parametrize(
    ("rate", "expected_rates"), [(0.1, [0.1, 0.175, 0.25, 0.3]), (0.5, [0.5] * 2)]
)
def test_each_round_equals_a_round_at_its_rate(params, rate, expected_rates):
    params = params | {"preset": "plain", "max_leaf_nodes": 4}
    model = Regressor(
        n_estimators=len(expected_rates), learning_rate=rate, learning_rate_growth=0.75, **params
    )
    expected = Regressor(warm_start=True, **params)
    for n_rounds, round_rate in enumerate(expected_rates, 1):
        expected.set_params(n_estimators=n_rounds, learning_rate=round_rate).fit(X, Y)
    np.testing.assert_allclose(model.fit(X, Y).predict(X), expected.predict(X), atol=1e-6)


def test_default_needs_fewer_rounds_at_about_the_same_loss():
    X_test, y_test = make_regression(5000, seed=1)
    default, constant = Regressor().fit(X, Y), Regressor(learning_rate_growth=0).fit(X, Y)
    assert default.n_estimators_ < 0.75 * constant.n_estimators_
    assert 1 - default.score(X_test, y_test) < 1.03 * (1 - constant.score(X_test, y_test))
    assert_same_model(Regressor(**default.params_).fit(X, Y), default)


@pytest.mark.parametrize(
    "params", [{"learning_rate": 0.2}, {"validation_fraction": 0.2}, {"n_estimators": 20}], ids=str
)
def test_explicit_rate_and_single_model_keep_a_constant_rate(params):
    assert Regressor(**params).fit(X, Y).params_["learning_rate_growth"] == 0


def test_warm_start_after_an_average_of_folds_keeps_a_constant_rate():
    model = Regressor().fit(X, Y)
    model.set_params(warm_start=True, early_stopping=False, n_estimators=model.n_estimators_ + 2)
    assert model.fit(X, Y).params_["learning_rate_growth"] == 0
