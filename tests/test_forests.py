"""Random forests and extremely randomized trees."""

import pickle

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features, make_regression
from reference_gradient import predict_raw
from reference_impurity import assert_optimal_tree
from sklearn import ensemble
from sklearn.datasets import load_diabetes, load_digits
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import cross_val_score

import boostcore
from boostcore import (
    Dataset,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def make_target(estimator_class, y, n_classes=3):
    return discretize_target(y, n_classes) if "Classifier" in estimator_class.__name__ else y


@pytest.mark.parametrize(
    "estimator_class", [*FORESTS, boostcore.BaggingClassifier, boostcore.BaggingRegressor]
)
def test_defaults_and_accuracy_match_sklearn(estimator_class):
    actual = estimator_class()
    reference = getattr(ensemble, estimator_class.__name__)(random_state=0)
    common_params = (actual.get_params().keys() & reference.get_params().keys()) - {
        "verbose",
        "categorical_features",
    }
    assert all(getattr(actual, name) == getattr(reference, name) for name in common_params)
    load_dataset = load_digits if "Classifier" in estimator_class.__name__ else load_diabetes
    X, y = load_dataset(return_X_y=True)
    actual_score, reference_score = (
        cross_val_score(estimator.set_params(n_estimators=40), X[:900], y[:900], cv=3).mean()
        for estimator in (actual, reference)
    )
    assert actual_score > reference_score - 0.03


@pytest.mark.parametrize("estimator_class", [RandomForestClassifier, RandomForestRegressor])
def test_each_tree_is_optimal_on_its_bootstrap_sample(estimator_class):
    X, y = make_regression(700)
    X, y = (X * 6).round(), make_target(estimator_class, y)
    forest = estimator_class(3, max_features=None, max_depth=5).fit(X, y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        sampled_rows, counts = np.unique(rows, return_counts=True)
        assert (len(rows), len(sampled_rows) / 700) == (700, pytest.approx(0.63, abs=0.05))
        assert_optimal_tree(tree, X[sampled_rows], y[sampled_rows], counts * 1.0)


@pytest.mark.parametrize("estimator_class", FORESTS)
@pytest.mark.parametrize("n_rows", [1, 300, 9000])
def test_prediction_matches_mean_of_reference_traversals(estimator_class, n_rows):
    X, y, cat_features = make_mixed_features(1500)
    model = (
        estimator_class(4, categorical_features=cat_features)
        .fit(X, make_target(estimator_class, y))
        .model_
    )
    X = make_mixed_features(n_rows, 1)[0]
    np.testing.assert_allclose(model.predict_raw(X).reshape(n_rows, -1), predict_raw(model, X) / 4)


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_forest_is_independent_of_thread_count_and_row_order(estimator_class):
    X, y, cat_features = make_mixed_features(8000)
    y, order = make_target(estimator_class, y), np.random.default_rng(0).permutation(8000)
    serial = estimator_class(7, categorical_features=cat_features, n_jobs=1).fit(X, y)
    parallel = estimator_class(7, categorical_features=cat_features, n_jobs=3)
    parallel.fit(X[order], y[order])
    assert_same_model(serial, parallel)
    assert not np.array_equal(serial.apply(X), serial.set_params(random_state=1).fit(X, y).apply(X))


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_unpruned_trees_fit_training_data_exactly(estimator_class):
    X = np.indices((60, 60)).reshape(2, -1).T
    y = (np.hypot(*(X - 30).T) // 4 % 2).astype(int) ^ (X[:, 0] % 2)
    np.testing.assert_array_equal(estimator_class(3, bootstrap=False).fit(X, y).predict(X), y)


def test_feature_sampling_is_uniform_and_skips_constant_features():
    X = np.random.default_rng(0).random((300, 8))
    X[:, 4:] = 0
    trees = RandomForestClassifier(800, max_features=1).fit(X, X[:, 0] > 0.5).model_.trees
    root_feature_counts = np.bincount(trees.feature[trees.offsets[:-1, 0]], minlength=8)
    np.testing.assert_allclose(root_feature_counts, [200] * 4 + [0] * 4, atol=45)


def test_random_thresholds_are_uniform():
    X = np.arange(200.0)[:, None]
    trees = ExtraTreesRegressor(1000, max_depth=1).fit(X, X[:, 0]).model_.trees
    counts, _ = np.histogram(trees.threshold[trees.feature == 0], 4, (0, 199))
    np.testing.assert_allclose(counts, 250, atol=50)


def test_duplicate_columns_have_similar_importance():
    X, y = make_regression(3000)
    importances = RandomForestRegressor(60).fit(X[:, [0, 0, 2]], y).feature_importances_
    assert importances[0] == pytest.approx(importances[1], abs=0.2)


@pytest.mark.parametrize("estimator_class", [RandomForestClassifier, RandomForestRegressor])
def test_out_of_bag_results_match_reference(estimator_class):
    X, y = make_regression(400)
    y = make_target(estimator_class, y)
    is_classifier = estimator_class is RandomForestClassifier
    weights = np.arange(400) > 9
    forest = estimator_class(4, oob_score=True).fit(X, y, weights)
    method = "predict_proba" if is_classifier else "predict"
    tree_predictions = np.array(
        [getattr(tree, method)(X).reshape(400, -1) for tree in forest.estimators_]
    )
    is_oob = np.array(
        [~np.isin(np.arange(400), rows) & weights for rows in forest.estimators_samples_]
    )
    has_oob_prediction = is_oob.any(axis=0)
    oob_sums = (tree_predictions * is_oob[..., None]).sum(axis=0)
    expected = oob_sums[has_oob_prediction] / is_oob.sum(axis=0)[has_oob_prediction, None]
    actual = forest.oob_decision_function_ if is_classifier else forest.oob_prediction_[:, None]
    assert 30 < np.count_nonzero(~has_oob_prediction) < 120
    assert np.isnan(actual[~has_oob_prediction]).all()
    np.testing.assert_allclose(actual[has_oob_prediction], expected)
    score = (
        np.mean(expected.argmax(1) == y[has_oob_prediction])
        if is_classifier
        else r2_score(y[has_oob_prediction], expected)
    )
    assert forest.oob_score_ == pytest.approx(score)
    tree_scores = [
        tree.score(X[rows], y[rows]) for tree, rows in zip(forest.estimators_, is_oob, strict=True)
    ]
    np.testing.assert_allclose(forest.estimator_oob_scores_, tree_scores)
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_oob_score_callable_receives_labels():
    X, y = make_regression(400)
    y = np.where(y > 3, "high", "low")
    forest = RandomForestClassifier(30, oob_score=balanced_accuracy_score).fit(X, y)
    predicted = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert forest.oob_score_ == balanced_accuracy_score(y, predicted)


def test_forest_supports_multiple_targets():
    X, y = make_regression(2000)
    y = np.column_stack([y, 100 + X[:, 2], -y])
    forest = RandomForestRegressor(20, oob_score=True).fit(X, y)
    assert forest.predict(X).shape == forest.oob_prediction_.shape == (2000, 3)
    np.testing.assert_allclose(forest.predict(X)[:, 0], -forest.predict(X)[:, 2], atol=1e-9)
    assert forest.oob_score_ > 0.85


@pytest.mark.parametrize("estimator_class", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {0: 1, 1: 9}], ids=str)
def test_class_weight_balances_classes(estimator_class, class_weight):
    X, y = np.zeros((2000, 1)), np.arange(2000) % 10 == 0
    probabilities = estimator_class(20, class_weight=class_weight).fit(X, y).predict_proba(X[:1])
    np.testing.assert_allclose(probabilities, 0.5, atol=0.02)


def test_balanced_subsample_handles_class_missing_from_bag():
    X, y = make_regression(200)
    y = np.r_[2, y[1:] > 1]
    assert RandomForestClassifier(30, class_weight="balanced_subsample").fit(X, y).score(X, y) == 1


def test_frequency_weights_are_sampled_as_repeated_rows():
    X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [900, 100, 1, 499]
    forest = RandomForestClassifier(10).fit(X, y, counts)
    assert len(forest[0].classes_) == 2
    np.testing.assert_allclose(forest.predict_proba([[0], [1]])[:, 1], [0.1, 1], atol=0.01)


def test_sampling_probability_is_independent_of_weight_scale():
    X, y = make_regression(1000)
    for scale in (1e-9, 1, 7, 1e9):
        weights = np.where(np.arange(1000) < 500, 1, 3) * scale
        rows = np.concatenate(RandomForestRegressor(20).fit(X, y, weights).estimators_samples_)
        assert (len(rows), np.mean(rows < 500)) == (20_000, pytest.approx(0.25, abs=0.015))


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_warm_start_matches_single_fit(estimator_class):
    X, y, cat_features = make_mixed_features(800)
    options = {"categorical_features": cat_features, "bootstrap": True, "oob_score": True}
    y, single_fit = make_target(estimator_class, y), estimator_class(9, **options)
    warm_started = pickle.loads(
        pickle.dumps(estimator_class(4, warm_start=True, **options).fit(X, y))
    )
    assert_same_model(warm_started.set_params(n_estimators=9).fit(X, y), single_fit.fit(X, y))
    assert (warm_started.oob_score_, len(warm_started.estimators_)) == (single_fit.oob_score_, 9)
    with pytest.warns(UserWarning, match="adds no estimator"):
        assert_same_model(warm_started.fit(X, y), single_fit)
    with pytest.raises(ValueError, match="warm_start keeps the 9 estimators"):
        warm_started.set_params(n_estimators=8).fit(X, y)


def test_warm_start_on_new_rows_retains_trees_and_rebins():
    X, y = make_regression(1200)
    X = pd.DataFrame(X, columns=[*"abc"]).assign(kind=np.where(y > 1, "high", "low"))
    X.loc[::9, "b"] = np.nan
    X_new = X[600:].assign(a=X["a"][600:] + 10)[["kind", "c", "b", "a"]]
    forest = RandomForestRegressor(5, warm_start=True).fit(X[:600], y[:600])
    previous_predictions = forest.predict(X)
    model = forest.set_params(n_estimators=10).fit(X_new, y[600:]).model_
    np.testing.assert_array_equal(model.predict(X, rounds=range(5)), previous_predictions)
    assert r2_score(y[600:], model.predict(X_new, rounds=(5, 10))) > 0.97
    with pytest.raises(ValueError, match="trees and the same rows"):
        forest.set_params(n_estimators=12, oob_score=True).fit(X_new, y[600:])
    assert forest.model_ is model


def test_warm_start_rejects_new_class():
    X, y = make_regression(100)
    forest = RandomForestClassifier(2, warm_start=True).fit(X, discretize_target(y, 2))
    with pytest.raises(ValueError, match=r"same classes.*the new class 2"):
        forest.set_params(n_estimators=4).fit(X, discretize_target(y, 3))


@pytest.mark.parametrize(
    "class_weight", [None, "balanced", "balanced_subsample", {"b": 2}], ids=str
)
@pytest.mark.parametrize("batch_labels", [["a", "c"], ["c"]], ids=str)
def test_warm_start_continues_on_batch_that_lacks_classes(class_weight, batch_labels):
    X = np.random.default_rng(0).random((600, 2))
    y = np.array([*"abc"])[(X[:, 0] * 3).astype(int)]
    forest = RandomForestClassifier(10, class_weight=class_weight, warm_start=True).fit(X, y)
    rows = np.isin(y, batch_labels)
    forest.set_params(n_estimators=13).fit(X[rows], y[rows])
    assert forest.classes_.tolist() == [*"abc"]
    assert forest.score(X, y) > 0.95
    assert np.mean(forest.model_.predict(X[rows], rounds=(10, 13)) == y[rows]) > 0.95


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_warm_start_without_new_trees_rejects_other_data(estimator_class):
    X, y = make_regression(200)
    y = make_target(estimator_class, y)
    forest = estimator_class(3, warm_start=True).fit(X, y)
    model = forest.model_
    for arguments in ((X + 1, y), (X, y[::-1]), (X, y, np.arange(1, 201))):
        with pytest.raises(ValueError, match="keeps all n_estimators=3"):
            forest.fit(*arguments)
    assert forest.model_ is model
    forest.set_params(n_estimators=4).fit(X + 1, y)
    with pytest.warns(UserWarning, match="adds no estimator"):
        pickle.loads(pickle.dumps(forest)).fit(X + 1, y)


def make_rare_class_data(n_rows):
    X, y = np.random.default_rng(0).normal(size=(n_rows, 4)), np.arange(n_rows) % 50 == 0
    X[y, 0] += 1.5
    return X, y


@pytest.mark.parametrize(
    ("class_weight", "weights"),
    [
        ("balanced", None),
        ({True: 200}, None),
        (None, np.where(np.arange(1000) % 50, 0.01, 1)),
        ("balanced_subsample", np.where(np.arange(1000) == 7, 1e9, 1)),
    ],
    ids=["balanced", "dict", "skewed", "extreme"],
)
def test_every_weighted_row_is_regularly_out_of_bag(class_weight, weights):
    X, y = make_rare_class_data(1000)
    forest = RandomForestClassifier(16, class_weight=class_weight, oob_score=True)
    samples = forest.fit(X, y, weights).estimators_samples_
    assert {len(rows) for rows in samples} == {1000}
    assert np.bincount(np.concatenate([np.unique(rows) for rows in samples])).max() <= 14
    assert not np.isnan(forest.oob_decision_function_).any()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(forest)).estimators_samples_, samples)
    warm_started = RandomForestClassifier(5, class_weight=class_weight, warm_start=True)
    warm_started.fit(X, y, weights).set_params(n_estimators=16, n_jobs=3).fit(X, y, weights)
    assert_same_model(warm_started, forest)


def test_balanced_forest_favours_rare_class_and_estimates_new_rows():
    X, y = make_rare_class_data(20_000)
    options = {"class_weight": "balanced", "oob_score": balanced_accuracy_score}
    forest = RandomForestClassifier(60, **options).fit(X[:5000], y[:5000])
    expected = balanced_accuracy_score(y[5000:], forest.predict(X[5000:]))
    assert forest.oob_score_ == pytest.approx(expected, abs=0.05)
    # A weighted bootstrap has all rare rows, and 40% of the others. Exclusion retains that ratio.
    rows = np.concatenate([np.unique(rows) for rows in forest.estimators_samples_])
    assert np.mean(y[rows]) == pytest.approx(100 / (100 + 0.4 * 4900), rel=0.02)


def compute_unweighted_accuracy(y_true, y_pred):
    return np.mean(y_true == y_pred)


@pytest.mark.parametrize("metric", [True, accuracy_score, compute_unweighted_accuracy])
@pytest.mark.parametrize("weight_scale", [1, 0.37])
def test_oob_scores_follow_sample_weight_but_not_class_weight(metric, weight_scale):
    X, y = make_regression(600, noise_scale=2)
    y, weights = y > 1, weight_scale * (1 + 4 * (np.abs(y - 1) > 3))
    forest = RandomForestClassifier(16, class_weight={True: 9}, oob_score=metric).fit(X, y, weights)
    is_correct = forest.oob_decision_function_.argmax(axis=1) == y
    assert forest.oob_score_ == pytest.approx(np.average(is_correct, weights=weights), abs=0.002)
    rows = np.setdiff1d(np.arange(600), forest.estimators_samples_[0])
    expected = forest[0].score(X[rows], y[rows], weights[rows])
    assert forest.estimator_oob_scores_[0] == pytest.approx(expected, abs=0.005)


def test_regression_oob_score_follows_sample_weight():
    X, y = make_regression(600)
    weights = np.where(np.arange(600) % 3, 1e-6, 1)
    y = np.where(weights < 1, -y, y)
    forest = RandomForestRegressor(16, oob_score=True).fit(X, y, weights)
    expected = r2_score(y, forest.oob_prediction_, sample_weight=weights)
    assert forest.oob_score_ == pytest.approx(expected)
    assert expected > 0.7


@pytest.mark.parametrize("repeats", [2, 10, np.tile([1, 1, 1, 12], 100)], ids=["2", "10", "some"])
def test_duplicate_rows_do_not_inflate_oob_score(repeats):
    rng = np.random.default_rng(0)
    X, y = rng.random((400, 5)).repeat(repeats, axis=0), rng.integers(0, 2, 400).repeat(repeats)
    forest = RandomForestClassifier(48, oob_score=True).fit(X, y)
    assert np.isnan(forest.oob_decision_function_).mean() < 0.01
    assert max(forest.oob_score_, forest.estimator_oob_scores_.mean()) < 0.62


def test_recurring_rows_count_as_out_of_bag():
    rng = np.random.default_rng(0)
    products, labels = rng.random((200, 3)), rng.integers(0, 2, 200)
    orders = rng.integers(0, 200, 4000)
    forest = RandomForestClassifier(20, oob_score=True).fit(products[orders], labels[orders])
    assert forest.oob_score_ > 0.98


def test_groups_are_out_of_bag_together():
    rng, groups = np.random.default_rng(0), np.arange(200).repeat(8)
    X = rng.random((200, 4))[groups] + rng.normal(size=(1600, 4)) * 0.01
    y, forest = rng.integers(0, 2, 200)[groups], RandomForestClassifier(16, oob_score=True)
    assert forest.fit(X, y).oob_score_ > 0.9
    assert forest.fit(X, y, groups=groups.astype(str)).oob_score_ < 0.62
    assert not np.isnan(forest.oob_decision_function_).any()


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(40),
        ExtraTreesClassifier(40),
        boostcore.DecisionTreeClassifier(),
        boostcore.GradientBoostingClassifier(preset="plain"),
        boostcore.AdaBoostClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_mean_depth_ranks_decisive_feature_first_and_unused_feature_last(estimator):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.zeros(2000), rng.normal(size=(2000, 8))])
    y = (X[:, 3] > 0) ^ (rng.random(2000) < 0.1)
    depths = estimator.fit(X, y).model_.importances("mean_depth")
    first, second, *_, last = depths.argsort()
    assert first == 3
    assert depths[first] < 0.8 * depths[second]
    assert np.isnan(depths[[0, last]]).all()


def test_mean_depth_of_single_tree_is_minimal_depth():
    X = np.indices((4, 2, 1)).reshape(3, -1).T
    tree = boostcore.DecisionTreeRegressor().fit(X, 10 * X[:, 0] + X[:, 1])
    np.testing.assert_allclose(tree.model_.importances("mean_depth"), [0, 2, np.nan])
    assert np.isnan(tree.fit(X, np.zeros(8)).model_.importances("mean_depth")).all()


def test_feature_importances_support_feature_selection():
    X, y = make_regression(1500)
    X = np.column_stack([X, np.zeros(1500)])
    forest = RandomForestRegressor(10, min_samples_leaf=20).fit(X, y)
    for importances in (
        forest.feature_importances_,
        permutation_importance(forest, X, y, n_repeats=2, random_state=0).importances_mean,
    ):
        assert importances[0] > importances[1] > 100 * abs(importances[2]) >= importances[3] == 0
    trees = forest.model_.trees
    split_counts = np.bincount(trees.feature + 1, minlength=5)[1:]
    np.testing.assert_allclose(
        forest.model_.importances("splits"), split_counts / split_counts.sum()
    )
    depths = forest.model_.importances("mean_depth")
    assert depths[0] < depths[1]
    assert np.isnan(depths[3])
    selector = SelectFromModel(forest, threshold=0.02).fit(X, y)
    assert selector.get_support().tolist() == [True, True, False, False]


def test_dataset_fit_matches_array_fit():
    X, y = make_regression(500)
    assert_same_model(
        RandomForestRegressor(5).fit(Dataset(X, y)), RandomForestRegressor(5).fit(X, y)
    )


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_pickle_is_under_half_of_sklearn_size(estimator_class):
    X, y = make_regression(3000, noise_scale=2)
    actual, reference = (
        forest_class(10).fit(X, make_target(estimator_class, y))
        for forest_class in (estimator_class, getattr(ensemble, estimator_class.__name__))
    )
    assert len(actual.estimators_) == 10
    assert len(pickle.dumps(actual)) < len(pickle.dumps(reference)) / 2


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "oob_score requires out-of-bag rows"),
        ({"bootstrap": False, "max_samples": 0.5}, "max_samples requires bootstrap"),
        ({"max_samples": 0}, "max_samples must be"),
        ({"max_samples": 10**12}, "max_samples=1000000000000 requires"),
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"criterion": "poisson"}, "criterion must be"),
    ],
)
def test_invalid_param_raises(params, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(**params).fit([[0], [1]], [0, 1])
