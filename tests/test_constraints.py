"""Monotonic and interaction constraints of gradient boosting."""

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features, make_noise
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor

from boostcore import GradientBoostingClassifier, GradientBoostingRanker, GradientBoostingRegressor

COLUMN_TYPES = ["continuous", "with_missing", "discrete", "categorical", "skewed", "continuous"]
LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]


def fit_with_loss(loss, X, y, weights, **params):
    if loss == "lambdarank":
        return GradientBoostingRanker(**params).fit(
            X, discretize_target(y, 4), qid=np.arange(len(y)) // 9
        )
    if loss in ("log_loss", "exponential"):
        return GradientBoostingClassifier(loss=loss, **params).fit(
            X, discretize_target(y, 2), weights
        )
    quantile_params = {"quantile": [0.2, 0.7]} if loss == "quantile" else {}
    return GradientBoostingRegressor(loss=loss, **quantile_params, **params).fit(
        X, np.exp(y / 8), weights
    )


@given(
    loss=st.sampled_from([*LOSSES, "log_loss", "exponential", "lambdarank"]),
    signs=st.lists(st.sampled_from([-1, 0, 1]), min_size=4, max_size=4).filter(any),
    n_rows=st.sampled_from([150, 2500]),
    seed=st.integers(0, 2**32),
    params=st.sampled_from(
        [
            {},
            {"l1_regularization": 0.5},
            {"subsample": 0.5, "max_features": 0.5},
            {"min_samples_leaf": 1},
        ]
    ),
)
def test_predictions_satisfy_monotonic_constraints(loss, signs, n_rows, seed, params):
    X, y, cat_features = make_mixed_features(n_rows, seed, COLUMN_TYPES)
    y += 3 * np.sin(4 * X[:, 0]) + 2 * make_noise(np.random.default_rng(seed), n_rows)
    monotonic_cst = dict(zip([0, 1, 2, 4], signs, strict=True))
    weights = np.random.default_rng(seed).lognormal(size=n_rows) if seed % 2 else None
    options = {"n_estimators": 8, "learning_rate": 0.6, "categorical_features": cat_features}
    model = fit_with_loss(loss, X, y, weights, monotonic_cst=monotonic_cst, **options, **params)
    rows = np.where(np.random.default_rng(0).random((25, 6)) < 0.15, np.nan, X[:25])
    for column, sign in monotonic_cst.items():
        grid = np.r_[-np.inf, model.model_.trees.bin_edges[column], np.inf]
        X_grid = np.repeat(rows, len(grid), axis=0)
        X_grid[:, column] = np.tile(grid, 25)
        curves = model.model_.predict_raw(X_grid).reshape(25, len(grid), -1)
        assert (sign * np.diff(curves, axis=1) >= 0).all()


@pytest.mark.parametrize("n_rows", [3000, 70_000])
def test_valid_constraint_is_as_accurate_as_sklearn(n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows + 5000, 3))
    y_true = 5 * X[:, 0] ** 2 * (1 + X[:, 2]) - np.floor(4 * X[:, 1]) + np.sin(9 * X[:, 2])
    y, weights = y_true + make_noise(rng, len(X)), 0.5 + rng.random(n_rows)
    actual_error, reference_error = (
        np.mean(
            (model.fit(X[:n_rows], y[:n_rows], weights).predict(X[n_rows:]) - y_true[n_rows:]) ** 2
        )
        for model in (
            GradientBoostingRegressor(preset="plain", monotonic_cst=[1, -1, 0], n_estimators=60),
            HistGradientBoostingRegressor(
                monotonic_cst=[1, -1, 0], max_iter=60, early_stopping=False
            ),
        )
    )
    assert actual_error < 1.05 * reference_error


def test_violating_split_is_replaced_by_next_best():
    X = np.random.default_rng(0).random((2000, 2))
    model = GradientBoostingRegressor(n_estimators=5, monotonic_cst=[1, 0])
    assert model.fit(X, X[:, 1] - 3 * X[:, 0]).model_.trees.feature[0] == 1


def iterate_path_features(model):
    for tree_index in range(len(model.trees)):
        nodes, path_features = model.trees[tree_index].nodes, {0: frozenset()}
        for index, node in enumerate(nodes):
            if node["feature"] < 0:
                yield path_features[index]
            else:
                child_features = path_features[index] | {node["feature"]}
                path_features[node["left"]] = path_features[node["left"] + 1] = child_features


@pytest.mark.parametrize(
    "params", [{}, {"max_features": 0.4}, {"max_features_per_tree": 0.7}], ids=str
)
def test_tree_paths_satisfy_interaction_constraints(params):
    X = np.random.default_rng(0).normal(size=(4000, 7))
    y = (X[:, :6] * X[:, 1:]).sum(axis=1) + X.sum(axis=1)

    def collect_paths(groups):
        model = GradientBoostingRegressor(n_estimators=40, interaction_cst=groups, **params)
        return set(iterate_path_features(model.fit(X, y).model_))

    groups = [{0, 1}, {1, 2, 3}, {4, 5, 6}]
    paths = collect_paths([[0, 1], (1, 2, 3)])
    assert all(any(path <= group for group in groups) for path in paths)
    assert all(group in paths for group in groups)
    assert max(map(len, collect_paths("pairwise"))) == 2
    assert max(map(len, collect_paths("no_interactions"))) == 1


def test_constraints_by_name_and_index_match_across_thread_counts():
    X, y, _ = make_mixed_features(30_000, 0, ["continuous"] * 4)
    frame, options = pd.DataFrame(X, columns=[*"abcd"]), {"n_estimators": 5, "max_leaf_nodes": 100}
    by_name = {"monotonic_cst": {"c": 1, "a": -1}, "interaction_cst": [["a", "c"], ["b", 0]]}
    by_index = {"monotonic_cst": np.array([-1, 0, 1, 0]), "interaction_cst": [[0, 2], [0, 1]]}
    assert_same_model(
        GradientBoostingRegressor(n_jobs=1, **by_name, **options).fit(frame, y),
        GradientBoostingRegressor(n_jobs=3, **by_index, **options).fit(X, y),
    )
    assert_same_model(
        GradientBoostingRegressor(monotonic_cst=[0] * 4, interaction_cst=[range(4)], **options).fit(
            X, y
        ),
        GradientBoostingRegressor(**options).fit(X, y),
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"mass": 1}}, "monotonic_cst contains 'mass', which is not a column"),
        ({"monotonic_cst": {"kind": 1}}, "'kind', which is categorical"),
        ({"monotonic_cst": [1]}, "an entry for each of the 2 columns"),
        ({"monotonic_cst": [2, 0]}, "-1, 0 or 1 for 'size'"),
        ({"monotonic_cst": [1, 0]}, "requires two classes"),
        ({"interaction_cst": [[0, 5]]}, "interaction_cst contains 5"),
        ({"interaction_cst": ["size", "kind"]}, "list of groups"),
    ],
)
def test_invalid_constraint_raises(params, message):
    X = pd.DataFrame({"size": [1, 2, 3], "kind": [*"abc"]})
    with pytest.raises(ValueError, match=message):
        GradientBoostingClassifier(**params).fit(X, [0, 1, 2])
