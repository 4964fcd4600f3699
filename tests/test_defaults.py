"""Behavior of preset="auto": k-fold validation, refitting, target encoding and sampling."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from datasets import (
    COLUMN_TYPES,
    assert_same_model,
    discretize_target,
    make_mixed_features,
    make_noise,
    make_regression,
    make_sparse_features,
)
from external_runtimes import run_onnx
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss

import boostcore
from boostcore import GradientBoostingClassifier, GradientBoostingRegressor

# With 31 leaves, gradient-based row sampling starts at 100,000 rows.
SAMPLING_PARAMS = {"max_leaf_nodes": 31}


def compute_mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.mark.parametrize("noise_scale", [0.05, 4])
def test_auto_preset_is_more_accurate_than_plain(noise_scale):
    (X, y), test_data = make_regression(800, 0, noise_scale), make_regression(4000, 1, 0)
    auto, plain = (
        GradientBoostingRegressor(preset=preset).fit(X, y) for preset in ("auto", "plain")
    )
    assert compute_mse(auto, *test_data) < 0.7 * compute_mse(plain, *test_data)


def test_small_data_averages_folds_at_best_round():
    X, y = make_regression(500, noise_scale=2)
    model = GradientBoostingRegressor().fit(X, y)
    losses = model.history_["validation_loss"]
    assert model.n_estimators_ == losses.argmin() + 1
    assert (
        model.n_estimators_ < len(losses) <= model.n_estimators_ + model.params_["n_iter_no_change"]
    )
    assert model.apply(X).shape == (500, model.n_estimators_, 6)
    # Each row is in the training set of five of the six folds.
    assert model.model_.trees.cover[model.model_.trees.offsets[:6, 0]].sum() == 5 * 500
    assert_same_model(GradientBoostingRegressor(n_jobs=1).fit(X, y), model)


@pytest.mark.parametrize("options", [{"validation_fraction": 0.3}, {"validation_split": "last"}])
def test_holdout_fit_is_refitted_on_all_rows(options):
    model = GradientBoostingRegressor(**options).fit(*make_regression(500, noise_scale=2))
    assert model.model_.trees.cover[0] == 500
    assert model.n_estimators_ == model.history_["validation_loss"].argmin() + 1


def test_validation_set_and_warm_start_disable_folds():
    X, y = make_regression(500, noise_scale=2)
    validated = GradientBoostingRegressor().fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    best_loss = validated.history_["validation_loss"].min()
    assert compute_mse(validated, X[400:], y[400:]) == pytest.approx(best_loss)
    warm_started = GradientBoostingRegressor(warm_start=True).fit(X, y)
    assert (warm_started.model_.trees_per_round, warm_started.model_.trees.cover[0]) == (1, 450)


def test_explicit_params_override_preset():
    X, y = make_regression(500, noise_scale=2)
    assert GradientBoostingRegressor(n_estimators=300).fit(X, y).n_estimators_ == 300
    model = GradientBoostingRegressor(learning_rate=0.3, max_leaf_nodes=3).fit(X, y)
    assert (model.learning_rate_, model.model_.trees.n_nodes.max()) == (0.3, 5)
    assert (
        "validation_loss" not in GradientBoostingRegressor(early_stopping=False).fit(X, y).history_
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_warm_start_continues_from_fold_ensemble(n_classes):
    X, y = make_regression(300)
    model = GradientBoostingClassifier().fit(X, discretize_target(y, n_classes))
    previous_predictions = model.decision_function(X)
    n_rounds = model.n_estimators_
    learning_rate = model.learning_rate_
    model.set_params(warm_start=True, n_estimators=n_rounds + 3).fit(
        X, discretize_target(y, n_classes)
    )
    assert (model.n_estimators_, model.learning_rate_) == (n_rounds + 3, learning_rate)
    np.testing.assert_array_equal(
        model.model_.predict_raw(X, rounds=(0, n_rounds)), previous_predictions
    )
    assert (model.decision_function(X) != previous_predictions).any()


def test_single_row_and_single_group_classes_are_retained():
    X, y = make_regression(300)
    y, groups = discretize_target(y, 2), np.arange(300) // 10
    y[0], y[10:14] = 2, 3
    model = GradientBoostingClassifier().fit(X, y, groups=groups)
    assert model.score(X, y) > 0.95
    assert model.predict_proba(X)[0, 2] > 0.1
    assert GradientBoostingClassifier().fit(X, y, groups=groups // 15).n_estimators_ == 100


def test_duplicate_rows_do_not_cause_overfitting():
    (X, y), test_data = make_regression(400, 0, 3), make_regression(3000, 1, 3)
    original = GradientBoostingRegressor().fit(X, y)
    duplicated = GradientBoostingRegressor().fit(np.tile(X, (6, 1)), np.tile(y, 6))
    assert compute_mse(duplicated, *test_data) < 1.1 * compute_mse(original, *test_data)


def make_high_cardinality_data(n_rows, seed, noise_scale=2):
    rng = np.random.default_rng(seed)
    shop, x = rng.integers(0, 900, n_rows), rng.random(n_rows)
    names = pd.Categorical(np.where(shop, np.char.add("s", shop.astype(str)), None))
    y = make_noise(np.random.default_rng(9), 900)[shop] + x + noise_scale * make_noise(rng, n_rows)
    return pd.DataFrame({"x": x, "shop": names}), y


def test_target_encoded_categories_are_stored_as_sets(tmp_path):
    X, y = make_high_cardinality_data(6000, 0)
    X_test, y_test = make_high_cardinality_data(3000, 1, 0)
    fitted_estimator = GradientBoostingRegressor(learning_rate=0.2).fit(X, y)
    without_encoding = clone(fitted_estimator).set_params(warm_start=True).fit(X, y)
    baseline_error = compute_mse(without_encoding, X_test, y_test)
    assert compute_mse(fitted_estimator, X_test, y_test) < min(0.5, 0.85 * baseline_error)
    model, expected = fitted_estimator.model_, fitted_estimator.predict(X_test)
    total = model.shap_values(X_test[:50]).sum(axis=1) + model.expected_value
    np.testing.assert_allclose(total, expected[:50])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(boostcore.load(tmp_path / "model").predict(X_test), expected)
    model.to_lightgbm(tmp_path / "model.txt")
    np.testing.assert_allclose(
        lightgbm.Booster(model_file=tmp_path / "model.txt").predict(X_test), expected
    )
    model.to_onnx(tmp_path / "model.onnx", "f8")
    np.testing.assert_allclose(run_onnx(tmp_path / "model.onnx", X_test)[0], expected, atol=1e-6)


def test_category_sets_reproduce_validation_loss():
    X, y = make_high_cardinality_data(4000, 0)
    X_val, y_val = make_high_cardinality_data(1000, 1)
    model = GradientBoostingRegressor().fit(X, y, X_val=X_val, y_val=y_val)
    best_loss = model.history_["validation_loss"].min()
    assert compute_mse(model, X_val, y_val) == pytest.approx(best_loss)


def test_target_encoding_separates_noiseless_categories():
    X, y = make_high_cardinality_data(9000, 0, 0)
    assert GradientBoostingRegressor().fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_row_sampling_computes_leaf_values_from_all_rows(n_classes, is_weighted):
    X, y, cat_features = make_mixed_features(100_000, column_types=COLUMN_TYPES[:-1])
    y = discretize_target(y, n_classes) if n_classes else y
    weights = np.random.default_rng(0).random(len(y)) + 1 if is_weighted else None
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    options = SAMPLING_PARAMS | {
        "n_estimators": 12,
        "learning_rate": 0.3,
        "categorical_features": cat_features,
    }
    model = estimator_class(**options).fit(X, y, weights)
    unsampled = estimator_class(subsample=1.0, **options).fit(X, y, weights)
    assert not np.array_equal(model.model_.trees.nodes, unsampled.model_.trees.nodes)
    assert model.history_["train_loss"][-1] < 1.05 * unsampled.history_["train_loss"][-1]
    assert model.model_.trees.cover[0] == pytest.approx(weights.sum() if is_weighted else len(y))
    assert_same_model(estimator_class(n_jobs=3, **options).fit(X, y, weights), model)
    if n_classes:
        loss = log_loss(y, model.predict_proba(X), sample_weight=weights)
        assert model.history_["train_loss"][-1] == pytest.approx(loss)


def test_sampled_tree_leaf_equals_mean_of_all_rows():
    X, y = make_regression(100_000)
    options = SAMPLING_PARAMS | {"n_estimators": 1, "learning_rate": 1, "l2_regularization": 0}
    predicted = GradientBoostingRegressor(**options).fit(X, y).predict(X)
    values, leaf = np.unique(predicted, return_inverse=True)
    np.testing.assert_allclose(values, np.bincount(leaf, y) / np.bincount(leaf), atol=1e-6)


def test_row_sampling_retains_rare_classes_and_large_weights():
    X, y = make_regression(150_000)
    X[:40, 2], is_rare = 5, np.arange(len(y)) < 40
    model = GradientBoostingClassifier(n_estimators=20, learning_rate=0.3, **SAMPLING_PARAMS)
    model.fit(X, is_rare)
    assert model.score(X, is_rare) == 1
    y[:40] += 1
    model = GradientBoostingRegressor(n_estimators=20, learning_rate=0.3, **SAMPLING_PARAMS)
    assert compute_mse(model.fit(X, y, np.where(is_rare, 1e4, 1)), X[:40], y[:40]) < 0.3


def test_row_sampling_matches_for_sparse_and_dense_input():
    X, y = make_sparse_features(100_000, 40)
    model = GradientBoostingRegressor(n_estimators=3, **SAMPLING_PARAMS)
    assert_same_model(clone(model).fit(sparse.csr_array(X), y), model.fit(X, y))


@pytest.mark.parametrize("is_redundant", [False, True])
def test_feature_screening_applies_only_to_redundant_features(is_redundant):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 8, (20_000, 300), np.uint8)
    X = X[:, :20].repeat(15, axis=1) + (X > 6) if is_redundant else X
    y = X[:, 7] + (X[:, 7] > 3) * (X[:, 200] - 3.5) + make_noise(rng, len(X))
    model = GradientBoostingRegressor(n_estimators=40).fit(X, y)
    unsampled = clone(model).set_params(max_features_per_tree=1.0).fit(X, y)
    assert (compute_mse(model, X, y) != compute_mse(unsampled, X, y)) == is_redundant
    assert compute_mse(model, X, y) < 1.05 * compute_mse(unsampled, X, y)
    assert_same_model(clone(model).set_params(n_jobs=1).fit(X, y), model)


def test_auc_scoring_supports_rare_class():
    X, y = make_regression(300)
    model = GradientBoostingClassifier(scoring="auc").fit(X, y >= np.sort(y)[-4])
    assert model.history_["validation_auc"].max() > 0.9


def test_sampled_fit_continues_with_loss_that_requires_all_rows():
    X, y = make_regression(100_000)
    model = GradientBoostingRegressor(n_estimators=2, learning_rate=0.5, **SAMPLING_PARAMS)
    model.fit(X, y)
    model.set_params(warm_start=True, n_estimators=9, loss="absolute_error").fit(X, y)
    assert model.score(X, y) > 0.98


@pytest.mark.parametrize("n_outliers", [1, 4])
def test_extreme_targets_do_not_affect_other_rows(n_outliers):
    (X, y), (X_test, y_test) = make_regression(1000), make_regression(1000, 1, 0)
    y[:n_outliers] = 1e6
    model = GradientBoostingRegressor().fit(X, y)
    assert np.median(abs(model.predict(X_test) - y_test)) < 0.15
    # A moderate outlier, such as a heavy-tailed distribution produces.
    y[:n_outliers] = 300
    model.fit(X, y)
    assert "validation_capped_loss" in model.history_
    assert model.params_["min_samples_leaf"] > 1


def test_large_scale_target_does_not_dominate_early_stopping():
    X, y = make_regression(600)
    targets = np.c_[y, 1e6 * make_noise(np.random.default_rng(1), 600), np.full(600, 0.1)]
    model = GradientBoostingRegressor().fit(X, targets)
    assert np.mean((model.predict(X)[:, 0] - y) ** 2) < 0.1 * y.var()
    assert model.n_estimators_ == model.history_["validation_balanced_loss"].argmin() + 1
