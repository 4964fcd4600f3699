"""Built-in and custom losses: derivatives, leaf values, offsets and accuracy."""

import numpy as np
import pytest
from datasets import assert_same_model, discretize_target, make_regression
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, metrics

from boostcore import AdaBoostClassifier, GradientBoostingClassifier, GradientBoostingRegressor
from boostcore._data.inputs.weights import SampleWeights
from boostcore._distributed.distributed_context import LOCAL_CONTEXT
from boostcore._kernels.link import exp_array
from boostcore._kernels.selection import compute_weighted_quantile
from boostcore._loss.config import LossConfig, Task
from boostcore._loss.losses import Loss
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._runtime.thread_pool import ThreadPool

# Loss name -> (estimator parameters, reference metric).
REGRESSION_LOSSES = {
    "squared_error": ({}, metrics.mean_squared_error),
    "absolute_error": ({}, metrics.mean_absolute_error),
    "quantile": (
        {"quantile": 0.8},
        lambda *args, **kwargs: metrics.mean_pinball_loss(*args, **kwargs, alpha=0.8),
    ),
    "huber": (
        {"huber_delta": 0.7},
        lambda y, predicted, sample_weight=None: np.average(
            compute_huber_loss(y - predicted, 0.7), weights=sample_weight
        ),
    ),
    "poisson": ({}, metrics.mean_poisson_deviance),
    "gamma": ({}, metrics.mean_gamma_deviance),
    "tweedie": (
        {"tweedie_power": 1.3},
        lambda *args, **kwargs: metrics.mean_tweedie_deviance(*args, **kwargs, power=1.3),
    ),
}
LOG_LINK_LOSSES = ["poisson", "gamma", "tweedie"]


def compute_huber_loss(errors, delta):
    return np.where(np.abs(errors) < delta, errors**2 / 2, delta * (np.abs(errors) - delta / 2))


def make_regressor(loss, **params):
    return GradientBoostingRegressor(loss=loss, **{**REGRESSION_LOSSES[loss][0], **params})


def make_data_for_loss(loss, n_rows=3000, seed=0):
    X, y = make_regression(n_rows, seed, noise_scale=0.5)
    rng = np.random.default_rng(seed + 100)
    if loss == "gamma":
        return X, rng.gamma(3, np.exp(y / 3))
    counts = rng.poisson(np.exp(y / 3))
    return X, {"poisson": counts, "tweedie": rng.gamma(counts, 2)}.get(loss, y)


def test_exponential_matches_numpy():
    x = np.r_[np.linspace(-699, 699, 20_001), np.linspace(-1, 1, 2001)]
    np.testing.assert_allclose(exp_array(x), np.exp(x), rtol=1e-15)


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [
        *((name, 0) for name in REGRESSION_LOSSES),
        ("log_loss", 2),
        ("log_loss", 3),
        ("exponential", 2),
    ],
)
def test_derivatives_match_finite_differences(name, n_classes):
    if n_classes:
        config = LossConfig(task=Task.CLASSIFICATION, loss=name)
    else:
        config = LossConfig(task=Task.REGRESSION, loss=name, **REGRESSION_LOSSES[name][0])
    y = (
        np.arange(12, dtype="u2") % n_classes
        if n_classes
        else 1.0 + make_data_for_loss(name, 12)[1]
    )
    loss, weights = Loss.from_config(config, n_classes, y), SampleWeights(None, 1, 1)
    # Squared error and deviances are reported as twice the function that is differentiated.
    factor = 2 if name in ("squared_error", *LOG_LINK_LOSSES) else 1

    def evaluate_row(raw, row):
        target = loss.prepare_targets(y[row : row + 1])
        scores = ScoreUpdater(
            loss, raw[:, None].copy(), target, weights, True, ThreadPool(), LOCAL_CONTEXT
        )
        return scores.evaluate_loss() / factor, scores.gradient_array[:, 0], scores.hessian_array

    for row, raw in enumerate(np.random.default_rng(0).uniform(-1, 1, (12, loss.n_outputs))):
        _, gradient, hessian = evaluate_row(raw, row)
        for output, step in enumerate(
            np.eye(loss.n_outputs) * (0.01 if name == "log_loss" else 1e-4)
        ):
            above, below = evaluate_row(raw + step, row), evaluate_row(raw - step, row)
            slope = (above[0] - below[0]) / (2 * step.sum())
            assert gradient[output] == pytest.approx(slope, 1e-4, 1e-4)
            if hessian.size:
                assert hessian[0, 0] == pytest.approx((above[1] - below[1])[0] / 2e-4, 0.02, 0.003)


@pytest.mark.parametrize("name", REGRESSION_LOSSES)
def test_loss_history_matches_sklearn_metrics(name):
    (X, y), weights = make_data_for_loss(name), 0.5 + np.arange(1000) % 4
    model = make_regressor(name, preset="plain", n_estimators=15, early_stopping=False)
    model.fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:], sample_weight_val=weights)
    loss, history = REGRESSION_LOSSES[name][1], model.history_
    stages = list(model.staged_predict(X))
    np.testing.assert_allclose(
        history["train_loss"], [loss(y[:2000], predicted[:2000]) for predicted in stages]
    )
    expected = [loss(y[2000:], predicted[2000:], sample_weight=weights) for predicted in stages]
    np.testing.assert_allclose(history["validation_loss"], expected)
    assert (np.diff(history["train_loss"]) < 0).all()


@pytest.mark.parametrize("name", ["absolute_error", "quantile", "poisson", "gamma"])
def test_loss_is_as_accurate_as_sklearn(name):
    X, y = make_data_for_loss(name)
    X_test, y_test = make_data_for_loss(name, 5000, 1)
    options, loss = REGRESSION_LOSSES[name]
    actual = make_regressor(name, n_estimators=60).fit(X, y)
    reference = ensemble.HistGradientBoostingRegressor(
        name, max_iter=60, l2_regularization=1, **options
    )
    expected = loss(y_test, reference.fit(X, y).predict(X_test))
    assert loss(y_test, actual.predict(X_test)) < 1.02 * expected


def test_huber_is_as_robust_to_outliers_as_sklearn():
    (X, y), (X_test, y_test) = make_regression(3000), make_regression(3000, 1)
    y[::25] += 300
    actual_error, squared_loss_error, reference_error = (
        metrics.mean_squared_error(y_test, model.fit(X, y).predict(X_test))
        for model in (
            GradientBoostingRegressor(preset="plain", loss="huber", max_depth=3),
            GradientBoostingRegressor(preset="plain", max_depth=3),
            ensemble.GradientBoostingRegressor(loss="huber", min_samples_leaf=20),
        )
    )
    assert actual_error < min(1.05 * reference_error, squared_loss_error / 100)


def test_exponential_loss_matches_sklearn():
    X, y = make_regression(2000, noise_scale=1)
    X, y = (X * 4).round(), y > 1
    actual = GradientBoostingClassifier(
        loss="exponential", n_estimators=1, max_depth=1, l2_regularization=0
    )
    reference = ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=1, max_depth=1)
    np.testing.assert_allclose(
        actual.fit(X, y).predict_proba(X), reference.fit(X, y).predict_proba(X), 1e-5
    )
    errors = [
        1 - model.set_params(n_estimators=100).fit(X, y).score(X, y)
        for model in (actual, reference)
    ]
    assert errors[0] == pytest.approx(errors[1], abs=0.01)


def test_adaboost_minimizes_exponential_loss():
    X, y = make_regression(500, noise_scale=1)
    y = (y > 1).astype("u2")
    loss = Loss.from_config(LossConfig(task=Task.CLASSIFICATION, loss="exponential"), 2, y)

    def evaluate_exponential_loss(raw):
        scores = ScoreUpdater(
            loss,
            raw[None].copy(),
            y[None],
            SampleWeights(None, 500, 500),
            True,
            ThreadPool(),
            LOCAL_CONTEXT,
        )
        return scores.evaluate_loss(), scores.gradient_array[0].astype(float)

    for n_rounds in (1, 2, 9):
        adaboost = AdaBoostClassifier(n_estimators=n_rounds).fit(X, y)
        raw, stump = adaboost.decision_function(X), 2.0 * adaboost.estimators_[-1].predict(X) - 1
        min_loss, gradient = evaluate_exponential_loss(raw)
        assert gradient @ stump == pytest.approx(0, abs=1e-4)
        assert all(
            evaluate_exponential_loss(raw + step * stump)[0] > min_loss for step in (-1e-3, 1e-3)
        )
        np.testing.assert_allclose(
            adaboost.sample_weight_, np.abs(gradient) / np.abs(gradient).sum(), 1e-6
        )


@given(
    n_rows=st.sampled_from([1, 2, 7, 300, 2500, 30_000]),
    n_values=st.sampled_from([1, 2, 10, 10**9]),
    quantile=st.sampled_from([1e-9, 0.1, 0.25, 0.5, 0.9, 1 - 1e-9]),
    is_weighted=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_weighted_quantile_matches_numpy(n_rows, n_values, quantile, is_weighted, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, n_values, n_rows) - 3.0
    weights = 1 + rng.integers(0, 3, n_rows) ** 5 * is_weighted
    expected = np.quantile(np.repeat(values, weights), quantile, method="averaged_inverted_cdf")
    actual = compute_weighted_quantile(values, weights * 1.0 if is_weighted else None, quantile)
    assert actual == expected


@pytest.mark.parametrize(
    ("name", "quantile"), [("absolute_error", 0.5), ("quantile", 0.8), ("huber", 0.5)]
)
@pytest.mark.parametrize("n_rows", [400, 70_000])
def test_leaf_values_match_line_search(name, quantile, n_rows):
    (X, y), weights = make_regression(n_rows), 1 + np.arange(n_rows) % 3
    model = make_regressor(name, n_estimators=3, learning_rate=0.5, max_leaf_nodes=6)
    model.fit(X, y, weights)
    *_, previous, current = model.staged_predict(X)
    leaves = model.apply(X)[:, -1]
    for leaf in set(leaves):
        residuals = np.repeat((y - previous)[leaves == leaf], weights[leaves == leaf])
        step = np.quantile(residuals, quantile, method="averaged_inverted_cdf")
        step += np.mean((residuals - step).clip(-0.7, 0.7)) * (name == "huber")
        np.testing.assert_allclose((current - previous)[leaves == leaf], step / 2, atol=1e-9)


@pytest.mark.parametrize("name", LOG_LINK_LOSSES)
@pytest.mark.parametrize("n_rows", [500, 90_000])
def test_log_link_leaf_values_are_newton_steps(name, n_rows):
    X, y = make_data_for_loss(name, n_rows)
    power = {"poisson": 1, "gamma": 2, "tweedie": 1.3}[name]
    model = make_regressor(name, preset="plain", n_estimators=3, l2_regularization=0).fit(X, y)
    *_, previous, current = model.staged_predict(X)
    target_term, mean_term = y * previous ** (1 - power), previous ** (2 - power)
    leaves, hessian = model.apply(X)[:, -1], (2 - power) * mean_term + (power - 1) * target_term
    steps = (
        np.bincount(leaves, target_term - mean_term)[leaves] / np.bincount(leaves, hessian)[leaves]
    )
    np.testing.assert_allclose(np.log(current / previous), 0.1 * steps, atol=1e-6)


@pytest.mark.parametrize("name", REGRESSION_LOSSES)
@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_accuracy_is_independent_of_target_scale(name, scale):
    X, y = make_data_for_loss(name)
    X_test, y_test = make_data_for_loss(name, 3000, 1)
    loss = REGRESSION_LOSSES[name][1]
    unscaled, scaled = (
        loss(
            y_test,
            make_regressor(name, n_estimators=30, huber_delta="auto")
            .fit(X, y * unit)
            .predict(X_test)
            / unit,
        )
        for unit in (1, scale)
    )
    assert scaled == pytest.approx(unscaled, 0.03)


@pytest.mark.parametrize("name", REGRESSION_LOSSES)
def test_model_is_independent_of_thread_count_and_weight_representation(name):
    X, y = make_data_for_loss(name, 40_000)
    weights = 1 + np.arange(40_000) % 2
    options = {"n_estimators": 4, "min_samples_leaf": 1, "huber_delta": "auto"}
    serial, parallel = (
        make_regressor(name, n_jobs=n_jobs, **options).fit(X, y, weights) for n_jobs in (1, 3)
    )
    assert_same_model(serial, parallel)
    repeated = make_regressor(name, **options).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(repeated.predict(X), serial.predict(X), 1e-6, 1e-9)


def test_multiple_quantiles_do_not_cross():
    X, y = make_regression(6000, noise_scale=1)
    quantiles = [0.1, 0.48, 0.5, 0.9]
    model = make_regressor("quantile", quantile=quantiles, max_depth=4, preset="plain")
    model.fit(X[:3000], y[:3000])
    raw, predicted = model.model_.predict_raw(X), model.predict(X)
    assert (np.diff(raw) < 0).any()
    np.testing.assert_array_equal(predicted, np.sort(raw))
    np.testing.assert_allclose(
        (y[3000:, None] <= predicted[3000:]).mean(axis=0), quantiles, atol=0.04
    )
    np.testing.assert_array_equal(
        raw[:, 3],
        make_regressor("quantile", quantile=0.9, max_depth=4, preset="plain")
        .fit(X[:3000], y[:3000])
        .predict(X),
    )


@pytest.mark.parametrize("name", REGRESSION_LOSSES)
def test_multiple_targets_match_separate_fits(name):
    X, y = make_data_for_loss(name, 1000)
    y, model = np.column_stack([y, 50 * y[::-1]]), make_regressor(name, n_estimators=8)
    separate_predictions = np.column_stack([model.fit(X, column).predict(X) for column in y.T])
    np.testing.assert_allclose(model.fit(X, y).predict(X), separate_predictions, 1e-5, 1e-7)
    assert model.apply(X).shape == (1000, 8, 2)
    assert model.set_params(early_stopping=True).fit(X, y).predict(X).shape == (1000, 2)


@pytest.mark.parametrize("name", ["squared_error", "absolute_error", "huber"])
def test_offset_is_subtracted_from_target(name):
    (X, y), offset = make_regression(1000), np.arange(1000) % 7 * 3.0
    model = make_regressor(name, n_estimators=10)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(
        model.fit(X, y + offset, offset=offset).predict(X), expected, atol=0.02
    )
    np.testing.assert_allclose(
        model.predict(X, offset=offset), model.predict(X) + offset, atol=1e-12
    )


def test_poisson_offset_models_exposure():
    rng = np.random.default_rng(0)
    X, exposure = rng.integers(0, 2, (20_000, 1)), 10 ** rng.uniform(-2, 2, 20_000)
    y = rng.poisson(exposure * np.where(X[:, 0], 0.5, 0.05))
    model = make_regressor("poisson", n_estimators=200, early_stopping=True)
    model.fit(X, y, offset=np.log(exposure))
    np.testing.assert_allclose(model.predict([[0], [1]]), [0.05, 0.5], 0.05)
    assert model.predict(X, offset=np.log(exposure)).sum() == pytest.approx(y.sum(), 0.02)
    model = make_regressor("poisson", preset="plain", n_estimators=1)
    base_score = model.fit(X, y, offset=np.log(exposure)).model_.base
    assert np.exp(base_score[0]) == pytest.approx(y.sum() / exposure.sum(), 1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_offset_acts_as_base_margin(n_classes):
    X, y = make_regression(2000, noise_scale=1)
    y = discretize_target(y, n_classes)
    margin = (
        GradientBoostingClassifier(n_estimators=20).fit(X[:, :1], y).decision_function(X[:, :1])
    )
    model = GradientBoostingClassifier(n_estimators=10, early_stopping=False)
    model.fit(X[:, 1:], y, offset=margin, X_val=X[:, 1:], y_val=y, offset_val=margin)
    loss = metrics.log_loss(y, model.predict_proba(X[:, 1:], offset=margin))
    assert model.history_["validation_loss"][-1] == pytest.approx(loss, 1e-5)
    assert loss < 0.75 * metrics.log_loss(y, model.predict_proba(X[:, 1:]))
    with pytest.raises(ValueError, match="both offset and offset_val"):
        model.fit(X, y, offset=margin, X_val=X, y_val=y)


def compute_squared_error_derivatives(y, raw):
    return raw - y, np.ones_like(raw)


def compute_poisson_derivatives(y, raw):
    return np.exp(raw) - y, np.exp(raw)


def compute_log_loss_derivatives(y, raw):
    if raw.ndim == 1:
        probabilities = 1 / (1 + np.exp(-raw))
        return probabilities - y, probabilities * (1 - probabilities)
    probabilities = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    return probabilities - np.eye(3)[y], 1.5 * probabilities * (1 - probabilities)


@pytest.mark.parametrize(
    ("name", "custom_loss", "n_classes"),
    [
        ("squared_error", compute_squared_error_derivatives, 0),
        ("poisson", compute_poisson_derivatives, 0),
        ("log_loss", compute_log_loss_derivatives, 2),
        ("log_loss", compute_log_loss_derivatives, 3),
    ],
)
def test_custom_loss_matches_builtin(name, custom_loss, n_classes):
    X, y = make_data_for_loss(name)
    X, y = (X * 3).round(), discretize_target(y, n_classes) if n_classes else y * 100
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    builtin, custom = (
        estimator_class(
            preset="plain", loss=loss, n_estimators=8, max_depth=2, early_stopping=True
        ).fit(X, y, 1 + X[:, 2] ** 2)
        for loss in (name, custom_loss)
    )
    np.testing.assert_allclose(
        *(model.model_.predict_raw(X) for model in (builtin, custom)), 1e-4, 1e-4
    )
    loss_changes = [np.diff(model.history_["validation_loss"]) for model in (builtin, custom)]
    np.testing.assert_allclose(loss_changes[0] / (1 if n_classes else 2), loss_changes[1], 0.01)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"loss": "poisson"}, [1, -1], "needs a non-negative target, but y holds -1"),
        ({"loss": "tweedie"}, [0, 0], "needs a positive value"),
        ({"loss": "gamma"}, [1, 0], "needs a positive target, but y holds 0"),
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, [0, 1], "an ascending list"),
        ({"loss": "quantile", "quantile": 1}, [0, 1], "quantile must be"),
        ({"quantile": 0.9}, [0, 1], "quantile needs loss='quantile' or 'huber'"),
        ({"loss": "huber", "quantile": [0.1, 0.9]}, [0, 1], "list of quantiles needs"),
        ({"loss": "tweedie", "tweedie_power": 2}, [0, 1], "tweedie_power must be"),
        ({"loss": lambda y, raw: raw - y}, [0, 1], "must return a pair"),
        ({"loss": lambda y, raw: (raw[:1], raw)}, [0, 1], r"gradient of shape \(1,\)"),
        ({"loss": lambda y, raw: (raw, raw * np.nan)}, [0, 1], "hessian that is NaN"),
    ],
)
def test_invalid_loss_params_and_targets_raise(params, y, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(**params).fit([[0], [1]], y)


def test_invalid_validation_target_offset_and_class_count_raise():
    X, y, model = [[0], [1]], [1, 2], make_regressor("gamma")
    with pytest.raises(ValueError, match="y_val holds -2"):
        model.fit(X, y, X_val=X, y_val=[1, -2])
    with pytest.raises(ValueError, match="offset contains NaN"):
        model.fit(X, y, offset=[0, np.nan])
    with pytest.raises(ValueError, match=r"offset has shape \(3,\)"):
        model.fit(X, y).predict(X, offset=[1, 2, 3])
    with pytest.raises(ValueError, match="needs two classes"):
        GradientBoostingClassifier(loss="exponential").fit([[0], [1], [2]], [0, 1, 2])


def compute_pseudo_huber_derivatives(y, raw):
    root = np.sqrt(1 + (raw - y) ** 2)
    return (raw - y) / root, root**-3


def compute_absolute_error_derivatives(y, raw):
    return np.sign(raw - y), np.ones_like(raw)


@pytest.mark.parametrize(
    "loss", [compute_pseudo_huber_derivatives, compute_absolute_error_derivatives]
)
@pytest.mark.parametrize("center", [0, 30, -1000, 1e6])
def test_custom_loss_base_score_is_optimal_constant(loss, center):
    X, y = make_regression(101)[0], center + np.linspace(-2, 2, 101)
    model = GradientBoostingRegressor(loss=loss, n_estimators=1).fit(X, y)
    assert model.model_.base[0] == pytest.approx(center, rel=1e-6, abs=1e-3)


def test_custom_loss_with_zero_hessian_raises():
    with pytest.raises(ValueError, match="no positive hessian"):
        GradientBoostingRegressor(loss=lambda y, raw: (raw - y, 0 * y)).fit(*make_regression(50))


def test_multiple_quantile_score_is_mean_d2():
    X, y = make_regression(300)
    model = GradientBoostingRegressor(loss="quantile", quantile=[0.2, 0.8], n_estimators=5)
    low, high = model.fit(X, y).predict(X).T
    d2_scores = (
        metrics.d2_pinball_score(y, low, alpha=0.2),
        metrics.d2_pinball_score(y, high, alpha=0.8),
    )
    assert model.score(X, y) == pytest.approx(np.mean(d2_scores))
