"""SHAP values against their definition, partial dependence, and model dumps."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from datasets import make_regression, make_sparse_features
from fitted_models import ADDITIVE_CASES, get_fitted_model, make_array_data, make_frame_data
from reference_gradient import route_rows
from scipy import sparse
from sklearn.inspection import partial_dependence

import boostcore
from boostcore._model.tree_arrays import LEAF_DTYPE


def compute_conditional_mean(model, tree_index, row, coalition):
    """Return the tree's expected output, given the row's values of the features in `coalition`.

    At a split on any other feature, both children are weighted by their cover.
    """
    tree = model.trees[tree_index]
    leaves = tree.nodes.view(LEAF_DTYPE)

    def evaluate_node(node):
        feature, left, value_start, first_output, n_values = leaves[node].tolist()
        if feature < 0:
            padding = (first_output, len(model.base) - first_output - n_values)
            return np.pad(tree.value[value_start : value_start + n_values], padding)
        if feature in coalition:
            return evaluate_node(left + (not goes_left(model, tree, node, row[feature])))
        cover_fractions = tree.cover[left : left + 2] / tree.cover[left : left + 2].sum()
        left_fraction, right_fraction = cover_fractions
        return left_fraction * evaluate_node(left) + right_fraction * evaluate_node(left + 1)

    return evaluate_node(0)


def goes_left(model, tree, node, value):
    feature, _, bitset_start, last_left_bin, missing_left = tree.nodes[node].tolist()
    if np.isnan(value):
        return missing_left
    if tree.bin_edges[feature] is not None:
        return value <= tree.threshold[node]
    bin_index = model.schema.features[feature].categories.index(value) + 1
    return (
        bin_index <= last_left_bin
        if bitset_start < 0
        else tree.category_bitsets[bitset_start + bin_index // 32] >> bin_index % 32 & 1
    )


@pytest.mark.parametrize("case", ["poisson", "multiclass", "votes", "binary forest", "extra-trees"])
def test_shap_values_match_brute_force_shapley_values(case):
    model = get_fitted_model(case, make_array_data).model_
    X = make_array_data(4, 1)[0]
    n_features = 5
    X[0, 1] = np.nan
    trees = model._get_tree_range((0, 2))
    for row, actual in zip(X, model.shap_values(X, rounds=(0, 2)), strict=True):
        payoffs = {
            coalition: sum(
                compute_conditional_mean(model, tree_index, row, coalition) for tree_index in trees
            )
            for size in range(n_features + 1)
            for coalition in map(frozenset, combinations(range(n_features), size))
        }
        for i in range(n_features):
            contributions = [
                (payoffs[subset | {i}] - payoffs[subset]) / comb(n_features - 1, len(subset))
                for subset in payoffs
                if i not in subset
            ]
            np.testing.assert_allclose(
                actual[i], sum(contributions) / n_features / model._get_divisor(trees), atol=1e-12
            )


@pytest.mark.parametrize("case", ADDITIVE_CASES)
def test_shap_values_sum_to_raw_scores(case):
    model, X = get_fitted_model(case).model_, make_frame_data(333, 1)[0]
    values, raw = model.shap_values(X, n_jobs=2), model.predict_raw(X)
    assert values.shape == (333, 6, *raw.shape[1:])
    assert np.shape(model.expected_value) == raw.shape[1:]
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value, raw, atol=1e-10)
    np.testing.assert_array_equal(model.shap_values(X[7:8], n_jobs=1), values[7:8])
    rounds = (model.n_rounds // 2, model.n_rounds)
    np.testing.assert_allclose(
        model.shap_values(X, rounds=rounds).sum(axis=1) + model.expected_value_of(rounds),
        model.predict_raw(X, rounds=rounds),
        atol=1e-10,
    )


def test_shap_supports_path_with_hundreds_of_features():
    X, y = sparse.eye_array(400, format="csr"), np.arange(400.0) ** 2
    model = boostcore.DecisionTreeRegressor().fit(X, y).model_
    assert model.trees.compute_depths().max() == 399
    values = model.shap_values(X[::9])
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value, y[::9], atol=1e-6)


def test_shap_values_match_for_sparse_and_dataset_input():
    X, y = make_sparse_features(600, 30)
    data = boostcore.Dataset(sparse.csr_array(X), y)
    model = boostcore.GradientBoostingRegressor(n_estimators=5, min_samples_leaf=2).fit(data).model_
    for X_variant in (data, sparse.csr_array(X)):
        np.testing.assert_array_equal(model.shap_values(X_variant), model.shap_values(X))


def test_model_without_splits_has_zero_shap_values():
    model = boostcore.DecisionTreeRegressor().fit(np.ones((4, 2)), [1, 2, 3, 6]).model_
    assert (model.shap_values([[0, 5]]).tolist(), model.expected_value) == ([[0, 0]], 3)


def test_weighted_median_model_rejects_shap_and_export(tmp_path):
    model = get_fitted_model("median").model_
    for method in (model.to_lightgbm, model.to_onnx, model.shap_values):
        with pytest.raises(ValueError, match="weighted median"):
            method(tmp_path / "model")


@pytest.mark.parametrize("name", ["GradientBoosting", "RandomForest", "AdaBoost"])
def test_partial_dependence_recovers_feature_effect(name):
    X, y = make_regression(1000)
    table = pd.DataFrame(X, columns=list("abc"))
    regressor = getattr(boostcore, f"{name}Regressor")().fit(table, y)
    result = partial_dependence(regressor, table, ["a"], grid_resolution=5)
    np.testing.assert_allclose(result["average"][0], 3 * result["grid_values"][0] + 1, atol=0.5)
    classifier = getattr(boostcore, f"{name}Classifier")().fit(X, y > 1)
    probabilities = partial_dependence(classifier, X, [0], grid_resolution=3)["average"][0]
    assert probabilities[0] < probabilities[1] < probabilities[2]


def test_to_frame_and_to_text_list_nodes():
    X = pd.DataFrame({"size": [1, 2, 3, 4], "town": ["Ely", "Ayr", "Ely", "Ely"]})
    model = boostcore.DecisionTreeRegressor().fit(X, [0, 9, 1, 1]).model_
    assert model.to_text().splitlines() == [
        "'town' in ['Ayr']: 9 (cover 1)",
        "'town' not in ['Ayr'] or missing",
        "  'size' <= 1.5: 0 (cover 1)",
        "  'size' > 1.5 or missing: 1 (cover 2)",
    ]
    nodes = model.to_frame()
    assert nodes["feature"].tolist() == ["town", None, "size", None, None]
    assert nodes.loc[2, ["depth", "threshold", "left", "missing"]].tolist() == [1, 1.5, 3, 4]
    assert nodes["categories"][0] == ("Ayr",)
    assert nodes["value"][model.apply(X)[:, 0]].tolist() == [0, 9, 1, 1]


def test_to_frame_covers_equal_training_row_counts():
    model = get_fitted_model("regression", make_array_data).model_
    rows = route_rows(model, 3, make_array_data(1500)[0])[1]
    covers = model.to_frame().query("tree == 3")["cover"].tolist()
    assert covers == [len(rows[node]) for node in range(len(covers))]
