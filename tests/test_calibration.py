"""Quantiles have their nominal coverage, log-link predictions balance, and rare events fit well."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from datasets import serialize_model
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error
from test_distributed import assert_matches_local_fit

from boostcore import Checkpoint, GradientBoostingClassifier, GradientBoostingRegressor

QUANTILES = np.array([0.05, 0.5, 0.95])
QUANTILE_PARAMS = {"loss": "quantile", "quantile": QUANTILES.tolist()}
CALIBRATED_PARAMS = [QUANTILE_PARAMS, {"loss": "tweedie"}]


def make_regressor(**params):
    return GradientBoostingRegressor(n_jobs=1, **params)


def make_regression(n_rows, seed=0, is_heteroscedastic=False):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 6))
    noise_scale = 0.2 + 5 * X[:, 3] ** 2 if is_heteroscedastic else 2
    signal = 10 * np.sin(3 * X[:, 0] * X[:, 1]) + 10 * X[:, 2]
    return X, signal + noise_scale * rng.normal(size=n_rows)


def make_claims(n_rows, seed=0):
    """Return features, claim amounts that are mostly 0, and exposures."""
    rng = np.random.default_rng(seed)
    X, exposure = rng.random((n_rows, 4)), rng.uniform(0.1, 1, n_rows)
    counts = rng.poisson(0.2 * exposure * np.exp(X[:, 0]))
    return X, counts * rng.lognormal(5, 1, n_rows), exposure


def remove_calibration(estimator):
    return replace(estimator.model_, base=estimator._resume_state.uncalibrated_base)


def compute_pinball_loss(y, predictions):
    residuals = y[:, None] - predictions
    return np.maximum(QUANTILES * residuals, (QUANTILES - 1) * residuals).mean()


@pytest.mark.parametrize("is_heteroscedastic", [False, True])
@pytest.mark.parametrize(
    ("plan", "n_rows", "params"),
    [
        ("cross-validation", 1000, {}),
        ("refit", 5000, {"validation_fraction": 0.2}),
        ("holdout", 4000, {"validation_fraction": 0.3, "warm_start": True}),
        ("X_val", 1000, {}),
    ],
)
def test_interval_has_nominal_coverage(plan, n_rows, params, is_heteroscedastic):
    X, y = make_regression(n_rows, 0, is_heteroscedastic)
    X_val, y_val = make_regression(2000, 1, is_heteroscedastic) if plan == "X_val" else (None, None)
    estimator = make_regressor(**QUANTILE_PARAMS, **params).fit(X, y, X_val=X_val, y_val=y_val)
    assert plan in estimator.validation_plan_
    X, y = make_regression(10_000, 2, is_heteroscedastic)
    predictions = estimator.predict(X)
    assert 0.87 < np.mean((predictions[:, 0] <= y) & (y <= predictions[:, 2])) < 0.93
    uncalibrated = remove_calibration(estimator).predict(X)
    assert compute_pinball_loss(y, predictions) < compute_pinball_loss(y, uncalibrated)


def test_single_quantile_has_weighted_coverage_for_each_target():
    def make_inputs(n_rows, seed):
        X, y = make_regression(n_rows, seed, is_heteroscedastic=True)
        return X, np.column_stack([y, -100 * y]), 0.2 + X[:, 3]

    estimator = make_regressor(loss="quantile", quantile=0.9).fit(*make_inputs(1500, 0))
    X, y, weights = make_inputs(10_000, 1)
    coverage = np.average(y <= estimator.predict(X), axis=0, weights=weights)
    np.testing.assert_allclose(coverage, 0.9, atol=0.02)


def test_quantile_at_tied_targets_is_not_shifted():
    X, y, _ = make_claims(1000)
    assert make_regressor(loss="quantile", quantile=0.1).fit(X, y).model_.base == (0,)


def test_recorded_validation_set_does_not_affect_quantiles():
    (X, y), (X_val, y_val) = make_regression(300), make_regression(300, 1)
    estimator = make_regressor(**QUANTILE_PARAMS, n_estimators=20, early_stopping=False)
    expected = estimator.fit(X, y).predict(X)
    actual = estimator.fit(X, y, X_val=X_val, y_val=y_val + 5).predict(X)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize(
    "params", [{}, {"validation_fraction": 0.2}, {"warm_start": True}, {"n_estimators": 30}]
)
def test_log_link_predictions_sum_to_targets(loss, params):
    X, amounts, exposure = make_claims(1500)
    y = np.column_stack([amounts, amounts[::-1] / 1e4])
    offset, weights = np.log(np.column_stack([exposure, exposure[::-1]])), 0.5 + X[:, 1]
    estimator = make_regressor(loss=loss, **params).fit(X, y, weights, offset=offset)
    np.testing.assert_allclose(weights @ estimator.predict(X, offset=offset), weights @ y)


@pytest.mark.parametrize("params", [{}, {"warm_start": True}])
def test_repeated_rows_balance(params):
    X, y, _ = make_claims(500)
    rows = np.random.default_rng(0).zipf(1.3, 3000) % 500
    estimator = make_regressor(loss="tweedie", **params).fit(X[rows], y[rows])
    assert estimator.predict(X[rows]).sum() == pytest.approx(y[rows].sum())


def test_gamma_balances_unless_an_outlier_dominates_the_total():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    means = np.exp(0.5 * X[:, 0])
    y = rng.gamma(5, means / 5)
    estimator = make_regressor(loss="gamma")
    assert estimator.fit(X, y).predict(X).sum() == pytest.approx(y.sum())
    y[0] = 1e4
    assert np.median(estimator.fit(X, y).predict(X) / means) < 1.3


@pytest.mark.parametrize("uses_init_model", [False, True])
def test_small_batches_do_not_rebalance_the_model(uses_init_model):
    X, y, _ = make_claims(3000)
    estimator = make_regressor(loss="tweedie", n_estimators=30, warm_start=True).fit(X, y)
    for n_estimators in (31, 32):
        estimator.set_params(n_estimators=n_estimators, learning_rate=1e-4)
        if uses_init_model:
            continued = make_regressor(loss="tweedie", n_estimators=1, learning_rate=1e-4)
            estimator = continued.fit(X[:40], np.eye(40)[0], init_model=estimator)
        else:
            estimator = pickle.loads(pickle.dumps(estimator)).fit(X[:40], np.eye(40)[0])
        assert estimator.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)


def test_warm_start_without_early_stopping_keeps_quantile_shift():
    X, y = make_regression(3000)
    estimator = make_regressor(warm_start=True, **QUANTILE_PARAMS).fit(X, y)
    expected = estimator.model_.base
    assert expected != remove_calibration(estimator).base
    estimator.set_params(n_estimators=estimator.n_estimators_ + 1).fit(X, y)
    np.testing.assert_allclose(estimator.model_.base, expected)


@pytest.mark.parametrize("params", CALIBRATED_PARAMS)
def test_plain_preset_is_not_calibrated(params):
    X, y, _ = make_claims(500)
    first, last = (
        make_regressor(preset="plain", n_estimators=n, early_stopping=True, **params).fit(X, y)
        for n in (1, 30)
    )
    assert first.model_.base == last.model_.base


@pytest.mark.parametrize("params", CALIBRATED_PARAMS)
def test_resumed_fit_equals_uninterrupted_fit(params, tmp_path):
    X, y = make_regression(1000)
    y = np.exp(y / 5)
    params = params | {"early_stopping": True, "learning_rate": 0.2, "max_leaf_nodes": 8}
    params |= {"max_features": 1.0, "validation_fraction": 0.5, "warm_start": True}
    uninterrupted = make_regressor(n_estimators=300, **params).fit(X, y)
    assert uninterrupted.model_.base != remove_calibration(uninterrupted).base
    expected = serialize_model(uninterrupted.model_)

    resumed = pickle.loads(pickle.dumps(make_regressor(n_estimators=10, **params).fit(X, y)))
    assert serialize_model(resumed.set_params(n_estimators=300).fit(X, y).model_) == expected
    checkpoint = Checkpoint(tmp_path / "job", every=1)
    for _ in range(2):  # the second fit resumes after the best round
        estimator = checkpoint.resume(make_regressor(n_estimators=300, **params)).fit(X, y)
        assert serialize_model(estimator.model_) == expected


@pytest.mark.parametrize("loss_params", CALIBRATED_PARAMS)
@pytest.mark.parametrize("params", [{}, {"validation_fraction": 0.2}])
def test_distributed_calibration_matches_local_fit(loss_params, params):
    X, y, exposure = make_claims(600)
    estimator = make_regressor(learning_rate=0.3, **loss_params, **params)
    assert_matches_local_fit(estimator, {"X": X, "y": y, "sample_weight": exposure})


def test_rare_events_get_settings_of_a_smaller_table():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(120_000, 6)), rng.uniform(0.05, 1, 120_000)
    y = rng.poisson(0.03 * exposure * np.exp(0.5 * X[:, 0] + 0.5 * (X[:, 1] > 0) * X[:, 2]))
    train, test = slice(60_000), slice(60_000, None)

    def compute_deviance(**params):
        estimator = make_regressor(loss="poisson", **params)
        estimator.fit(X[train], y[train], offset=np.log(exposure[train]))
        return mean_poisson_deviance(y[test], estimator.predict(X[test]) * exposure[test])

    # These are the values for 60,000 rows under squared error.
    assert compute_deviance() < 0.997 * compute_deviance(learning_rate=0.09, max_leaf_nodes=68)


@pytest.mark.parametrize("loss", ["poisson", "squared_error", "log_loss"])
def test_target_encoding_accounts_for_offset(loss):
    """The offset varies by category, so means of the raw targets would rank them wrongly."""
    rng = np.random.default_rng(0)
    codes, (effects, offsets) = rng.integers(0, 150, 8000), rng.normal(size=(2, 150))
    X = pd.DataFrame({"code": pd.Categorical(codes), "noise": rng.random(8000)})
    offset, scores = offsets[codes], offsets[codes] + 0.7 * effects[codes]
    estimator = make_regressor(loss=loss)
    if loss == "log_loss":
        y, expected = scores + rng.logistic(size=8000) > 0, 1 / (1 + np.exp(-scores))
        estimator, metric = GradientBoostingClassifier(n_jobs=1), log_loss
    elif loss == "poisson":
        y, expected, metric = rng.poisson(np.exp(scores)), np.exp(scores), mean_poisson_deviance
    else:
        y, expected, metric = scores + rng.normal(size=8000), scores, mean_squared_error
    estimator.fit(X[:5000], y[:5000], offset=offset[:5000])
    predict = estimator.predict_proba if loss == "log_loss" else estimator.predict
    actual = metric(y[5000:], predict(X[5000:], offset=offset[5000:]))
    assert actual < 1.08 * metric(y[5000:], expected[5000:])
