"""Uniform row and column sampling in gradient boosting."""

import numpy as np
import pytest
from datasets import assert_same_model, make_mixed_features, make_regression

from boostcore import GradientBoostingRegressor


def get_features_by_tree(model):
    trees = model.model_.trees
    return [
        set(features[features >= 0])
        for features in np.split(trees.feature, trees.n_nodes.cumsum()[:-1])
    ]


def test_subsample_samples_rows_independently_per_tree():
    model = GradientBoostingRegressor(n_estimators=30, subsample=0.3, min_samples_leaf=20)
    model.fit(*make_regression(20_000))
    trees = model.model_.trees
    sample_sizes = trees.cover[trees.n_nodes.cumsum() - trees.n_nodes]
    assert sample_sizes.mean() == pytest.approx(6000, abs=50)
    assert sample_sizes.std() == pytest.approx(np.sqrt(20_000 * 0.3 * 0.7), rel=0.4)
    assert trees.cover.min() >= 20
    assert model.score(*make_regression(1000, seed=1)) > 0.95


def test_empty_row_sample_does_not_change_predictions():
    X, y = make_regression(30)
    model = GradientBoostingRegressor(n_estimators=3, subsample=1e-12).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y.mean())


@pytest.mark.parametrize(("value", "n_features"), [(0.3, 3), (2, 2), ("sqrt", 3), ("log2", 3)])
def test_max_features_per_tree_limits_features(value, n_features):
    X, y, _ = make_mixed_features(3000, column_types=["continuous", "discrete"] * 5)
    model = GradientBoostingRegressor(n_estimators=40, max_features_per_tree=value).fit(X, y)
    used_features = get_features_by_tree(model)
    assert max(map(len, used_features)) == n_features
    assert set().union(*used_features) == set(range(10))
    assert model.history_["train_loss"][-1] == pytest.approx(np.mean((model.predict(X) - y) ** 2))


def test_max_features_samples_uniformly_per_node():
    model = GradientBoostingRegressor(n_estimators=300, learning_rate=1e-4, max_features=1)
    trees = model.fit(*make_regression(2000)).model_.trees
    root_features = trees.feature[trees.n_nodes.cumsum() - trees.n_nodes]
    assert np.bincount(root_features).min() > 70
    assert max(map(len, get_features_by_tree(model))) == 3


@pytest.mark.parametrize("name", ["subsample", "max_features", "max_features_per_tree"])
def test_random_state_determines_samples(name):
    X, y = make_regression(500)
    first, refitted, reseeded = (
        GradientBoostingRegressor(n_estimators=10, random_state=seed, **{name: 0.5}).fit(X, y)
        for seed in (1, 1, 2)
    )
    assert_same_model(first, refitted)
    assert not np.array_equal(first.predict(X), reseeded.predict(X))
