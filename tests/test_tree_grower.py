"""Gradients, histograms, splits and leaf values of boosted trees, against the reference."""

import numpy as np
import pytest
from datasets import COLUMN_TYPES, discretize_target, make_mixed_features, make_regression
from hypothesis import given
from hypothesis import strategies as st
from reference_gradient import assert_optimal_trees, compute_probabilities
from sklearn.metrics import log_loss

from boostcore import Dataset, GradientBoostingClassifier, GradientBoostingRegressor
from boostcore._kernels.link import log
from boostcore._tree.histogram.feature_blocks import plan_feature_blocks

# The reference needs a concrete value for every parameter that defaults to "auto".
EXPLICIT_PARAMS = {
    "preset": "plain",
    "n_estimators": 3,
    "learning_rate": 0.3,
    "max_leaf_nodes": 10,
    "min_samples_leaf": 20,
    "l2_regularization": 1.0,
}


def make_weights(weighting, n_rows):
    rng = np.random.default_rng(5)
    return {
        "none": None,
        "integer": rng.integers(1, 5, n_rows) * 1.0,
        "few_large": np.where(rng.random(n_rows) < 0.03, 200.0, 1.0),
        "real": rng.random(n_rows) + 0.1,
        "lognormal": rng.lognormal(0, 2, n_rows),
    }[weighting]


def fit_and_verify(X, y, n_classes, weights=None, **params):
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    y = discretize_target(y, n_classes) if n_classes else y
    model = estimator_class(**EXPLICIT_PARAMS | params).fit(X, y, weights)
    assert_optimal_trees(model, X, y, weights)
    return model


def count_sparse_block_features(X):
    """Return the number of features that the first sparse feature block of X would hold."""
    plan = plan_feature_blocks(
        Dataset(X)._to_binned_matrix(),
        min_rows=1,
        max_bundle_codes=0,
        n_threads=1,
        use_sparse_index=False,
    )
    return len(plan.sparse_blocks[0])


WEIGHTINGS = ["none", "integer", "few_large", "real", "lognormal"]


@given(
    n_rows=st.integers(8, 3000),
    seed=st.integers(0, 2**32),
    column_types=st.lists(st.sampled_from(COLUMN_TYPES), min_size=1, max_size=7),
    n_classes=st.sampled_from([0, 2, 4]),
    weighting=st.sampled_from(WEIGHTINGS),
    params=st.fixed_dictionaries(
        {
            "max_leaf_nodes": st.integers(2, 20),
            "max_depth": st.sampled_from([None, None, 1, 3]),
            "min_samples_leaf": st.sampled_from([1, 3, 40]),
            "min_child_weight": st.sampled_from([1e-3, 4.0]),
            "min_split_gain": st.sampled_from([0.0, 2.0]),
            "l1_regularization": st.sampled_from([0.0, 1.5]),
            "l2_regularization": st.sampled_from([0.1, 1.0, 30.0]),
            "max_bins": st.sampled_from([2, 17, 255, 700]),
        }
    ),
)
def test_trees_are_optimal_on_random_data(n_rows, seed, column_types, n_classes, weighting, params):
    X, y, cat_features = make_mixed_features(n_rows, seed, column_types)
    weights = make_weights(weighting, n_rows)
    fit_and_verify(X, y, n_classes, weights, categorical_features=cat_features, **params)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("n_classes", [0, 2])
def test_trees_are_optimal_when_packed_bins_overflow(n_classes, weighting):
    X, y, cat_features = make_mixed_features(90_000)
    weights = make_weights(weighting, len(y))
    options = {"n_estimators": 2, "max_leaf_nodes": 6, "categorical_features": cat_features}
    fit_and_verify(X, y, n_classes, weights, **options)


@pytest.mark.parametrize("n_columns", [*range(1, 34), 70])
def test_trees_are_optimal_for_every_feature_block_width(n_columns):
    X, y, _ = make_mixed_features(500, n_columns, ["continuous"] * n_columns)
    fit_and_verify(X, y + 3 * X[:, -1], 0, n_estimators=1, max_leaf_nodes=5)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_sorted_rows_do_not_overflow_single_bin(n_classes):
    X = np.repeat(np.arange(4.0), 40_000)[:, None]
    model = fit_and_verify(X, np.repeat([-1.0, -1, 1, 1], 40_000), n_classes, n_estimators=2)
    assert model.model_.trees.threshold[0] == 1.5


def test_trees_are_optimal_on_one_hot_columns():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 60, 20_000)
    X = np.column_stack([np.eye(60)[codes], rng.integers(0, 3, 20_000)])
    fit_and_verify(X, codes % 7 * X[:, -1] + rng.normal(size=20_000), 0, n_estimators=1)


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "weighting"),
    [(4000, 0, "none"), (9000, 2, "few_large"), (70_000, 2, "none")],
)
def test_trees_are_optimal_on_mostly_zero_columns(n_rows, n_classes, weighting):
    X, y, _ = make_mixed_features(n_rows, column_types=["continuous", *["sparse"] * 20])
    assert count_sparse_block_features(X) == 20
    fit_and_verify(
        X, y, n_classes, make_weights(weighting, n_rows), n_estimators=1, max_leaf_nodes=25
    )


def test_sorted_rows_do_not_overflow_sparse_block_bins():
    X, y, _ = make_mixed_features(90_000, column_types=["continuous", *["sparse"] * 20])
    X[:9000, 1], y[:9000], y[::5000] = 1, y.max(), -1e4
    assert count_sparse_block_features(X) >= 19
    fit_and_verify(X, y, 2, n_estimators=2)
    fit_and_verify(X, y, 0, make_weights("real", len(y)), n_estimators=1)


@pytest.mark.parametrize("n_rows", [3000, 150_000])
def test_trees_are_optimal_with_outlier_gradients_of_rare_class(n_rows):
    X, y = make_regression(n_rows, noise_scale=1)
    y = (y > np.quantile(y, 0.997)) * 1
    assert_optimal_trees(
        GradientBoostingClassifier(**EXPLICIT_PARAMS).fit(X, y), X, y, tolerance=0.02
    )


@pytest.mark.parametrize("weighting", ["none", "real"])
@pytest.mark.parametrize("outlier", [1e5, 1e10])
def test_extreme_target_preserves_precision_of_other_rows(outlier, weighting):
    X, y = make_regression(5000)
    X[:40], X[:, 2], y[7] = 0, np.arange(5000) < 40, outlier
    model = GradientBoostingRegressor(learning_rate=0.5, max_depth=4, l2_regularization=0)
    model.fit(X, y, make_weights(weighting, 5000))
    assert model.score(X[40:], y[40:]) > 0.97


def test_unlimited_leaves_fit_every_row():
    X, y = make_regression(700)
    params = {"learning_rate": 1, "l2_regularization": 0, "min_samples_leaf": 1, "max_bins": 1000}
    model = GradientBoostingRegressor(n_estimators=1, max_leaf_nodes=None, **params).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-4)


def test_ties_select_lowest_feature_then_lowest_bin():
    X = np.tile(np.repeat([0.0, 1, 2], 30)[:, None], 3)
    model = GradientBoostingRegressor(n_estimators=1).fit(X, np.repeat([1.0, 0, 1], 30))
    assert (model.model_.trees.feature[0], model.model_.trees.threshold[0]) == (0, 0.5)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("subsample", [1.0, 0.4])
def test_training_loss_matches_predictions(n_classes, subsample):
    X, y, cat_features = make_mixed_features(4000)
    y, weights = discretize_target(y, n_classes), make_weights("real", 4000)
    model = GradientBoostingClassifier(
        n_estimators=12, learning_rate=0.5, subsample=subsample, categorical_features=cat_features
    ).fit(X, y, weights)
    losses = [log_loss(y, p, sample_weight=weights) for p in model.staged_predict_proba(X)]
    np.testing.assert_allclose(model.history_["train_loss"], losses, rtol=2e-6)


@given(st.integers(0, 2**32), st.sampled_from([1, 3, 40]), st.sampled_from([1e-3, 1, 200]))
def test_probabilities_match_reference_softmax(seed, n_outputs, scale):
    X, y = make_regression(200)
    model = GradientBoostingClassifier(n_estimators=1).fit(
        X, discretize_target(y, max(n_outputs, 2))
    )
    raw = np.random.default_rng(seed).normal(size=(300, n_outputs)) * scale
    actual = model.model_._output_transform.to_probabilities(raw.squeeze())
    np.testing.assert_allclose(actual, compute_probabilities(raw), rtol=1e-13, atol=1e-300)


@given(st.floats(1e-300, 1e300))
def test_log_matches_numpy(x):
    assert log(x) == pytest.approx(np.log(x), rel=1e-14, abs=1e-15)
