"""StackingClassifier and StackingRegressor: leakage, layers, passthrough and validation."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import discretize_target, make_regression
from peak_memory import measure_peak_bytes
from scipy import sparse
from sklearn import config_context, ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from stubs import FailingClassifier, LeakDetector

from boostcore import (
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingRegressor,
    cross_validate,
)

ROWS = np.arange(240.0)


def make_leak_detecting_stack(n_upper_layers, **options):
    """Return a stack whose layers are all `LeakDetector`s.

    With passthrough, each layer's input is the leak flags of the lower layers, followed by the row
    key in the last column.
    """
    layers = [[LeakDetector()] for _ in range(n_upper_layers - 1)] + [LeakDetector()]
    return StackingRegressor([("first", LeakDetector())], layers, passthrough=True, **options)


def iterate_layers(stack):
    while isinstance(stack, StackingRegressor):
        yield stack.estimators_[0]
        stack = stack.final_estimator_
    yield stack


@pytest.mark.parametrize("n_upper_layers", [1, 2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": KFold(3, shuffle=True)},
        {"cv": TimeSeriesSplit(5)},
        {"cv": RepeatedKFold(n_splits=3, n_repeats=2)},
        {"cv": ShuffleSplit(4, test_size=0.4, random_state=0)},
        {"cv": list(TimeSeriesSplit(4, gap=5).split(ROWS))},
        {"holdout": 0.5},
    ],
    ids=lambda options: str(options)[:30],
)
def test_final_estimator_trains_only_on_out_of_sample_predictions(options, n_upper_layers):
    stack = make_leak_detecting_stack(n_upper_layers, **options).fit(ROWS[:, None], -ROWS, 1 + ROWS)
    *_, final_estimator = iterate_layers(stack)
    assert final_estimator.X_.shape[1] == n_upper_layers + 1
    assert len(final_estimator.X_) >= 40
    assert not final_estimator.X_[:, :-1].any()
    np.testing.assert_array_equal(final_estimator.y_, -final_estimator.X_[:, -1])
    np.testing.assert_array_equal(final_estimator.weights_, 1 + final_estimator.X_[:, -1])
    assert stack.transform(ROWS[:, None])[:, 0].any()


@pytest.mark.parametrize("options", [{}, {"cv": GroupKFold(3)}, {"holdout": 0.5}], ids=str)
def test_splits_do_not_divide_groups(options):
    groups = ROWS % 24
    stack = make_leak_detecting_stack(2, **options).fit(groups[:, None], ROWS, groups=groups)
    *_, final_estimator = iterate_layers(stack)
    assert not final_estimator.X_[:, :-1].any()
    *_, ungrouped_final_estimator = iterate_layers(
        make_leak_detecting_stack(2).fit(groups[:, None], ROWS)
    )
    assert ungrouped_final_estimator.X_[:, :-1].all()


def test_time_series_split_excludes_first_rows():
    stack = make_leak_detecting_stack(1, cv=TimeSeriesSplit(3)).fit(ROWS[:, None], ROWS)
    np.testing.assert_array_equal(stack.final_estimator_.y_, ROWS[60:])
    np.testing.assert_array_equal(stack.estimators_[0].y_, ROWS)


@pytest.mark.parametrize(
    ("holdout", "sizes"),
    [(0.25, [180, 60]), (0.5, [120, 40, 40, 40]), ([0.5, 0.25], [120, 90, 30])],
)
def test_layers_train_on_disjoint_holdouts(holdout, sizes):
    stack = make_leak_detecting_stack(len(sizes) - 1, holdout=holdout).fit(ROWS[:, None], ROWS)
    layer_targets = [layer.y_ for layer in iterate_layers(stack)]
    assert list(map(len, layer_targets)) == sizes
    np.testing.assert_array_equal(np.sort(np.concatenate(layer_targets)), ROWS)


def test_layers_can_mix_folds_and_holdout():
    stack = make_leak_detecting_stack(2, holdout=[None, 0.25]).fit(ROWS[:, None], ROWS)
    assert [len(layer.y_) for layer in iterate_layers(stack)] == [240, 180, 60]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("method", ["auto", "predict"])
def test_classifier_matches_sklearn(n_classes, passthrough, method):
    X, y = make_regression(300, noise_scale=1)
    y = np.array([*"xyz"])[discretize_target(y, n_classes)]
    base_estimators = [("bayes", GaussianNB()), ("dropped", "drop"), ("ridge", RidgeClassifier())]
    actual, reference = (
        estimator_class(base_estimators, passthrough=passthrough, stack_method=method).fit(X, y)
        for estimator_class in (StackingClassifier, ensemble.StackingClassifier)
    )
    for name in ("transform", "predict_proba", "decision_function"):
        np.testing.assert_allclose(getattr(actual, name)(X), getattr(reference, name)(X), atol=1e-9)
    np.testing.assert_array_equal(actual.predict(X), reference.predict(X))
    np.testing.assert_array_equal(actual.get_feature_names_out(), reference.get_feature_names_out())


def test_overfitted_base_estimator_gets_small_coefficient():
    X, y = make_regression(1500, noise_scale=3)
    base_estimators = [
        ("tree", DecisionTreeRegressor(max_bins=2000)),
        ("linear", LinearRegression()),
    ]
    tree_coefficient, linear_coefficient = (
        StackingRegressor(base_estimators).fit(X, y).final_estimator_.coef_
    )
    assert tree_coefficient < 0.2 < 0.7 < linear_coefficient


def test_multilayer_classifier_handles_single_row_class():
    X, y = make_regression(600)
    y = np.r_[["rare"], np.where(y[1:] > 1, "high", "low")]
    layers = [
        [("a", GaussianNB()), ("b", DecisionTreeClassifier(max_depth=2))],
        LogisticRegression(),
    ]
    stack = StackingClassifier([("forest", RandomForestClassifier(10))], layers, cv=KFold(3))
    assert stack.fit(X, y).predict_proba(X).shape == (600, 3)
    assert stack.score(X, y) > 0.9
    assert "forest" in stack._repr_html_()
    with pytest.raises(ValueError, match="No row of class 'rare' is held out"):
        stack.set_params(holdout=0.3).fit(X, y)


def test_prefit_estimators_are_not_refitted():
    X, y = make_regression(600)
    y = np.where(y > 1, "high", "low")
    base_estimator = RandomForestClassifier(10).fit(X[:300], y[:300])
    stack = StackingClassifier([("forest", base_estimator)], cv="prefit").fit(X[300:], y[300:])
    np.testing.assert_array_equal(stack.transform(X), base_estimator.predict_proba(X)[:, 1:])
    assert stack.score(X, y) > 0.9


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("has_text", [False, True])
def test_passthrough_retains_categories_and_matches_columns_by_name(make_frame, has_text):
    rng = np.random.default_rng(0)
    codes, size = rng.integers(0, 6, 600), rng.random(600)
    y = np.isin(codes, [1, 4]) ^ (size > 0.5)
    columns = {"prediction_0": size, "kind": [f"k{i}" for i in codes] if has_text else codes}
    final_estimator = GradientBoostingClassifier(n_estimators=30)
    stack = StackingClassifier([("stump", DecisionTreeClassifier(max_depth=1))], final_estimator)
    stack.set_params(passthrough=True).fit(make_frame(columns), y)
    assert stack.score(make_frame(dict(reversed(columns.items()))), y) > 0.98


def test_passthrough_retains_sparse_format():
    X, y = make_regression(200)
    stack = StackingRegressor([("linear", LinearRegression())], passthrough=True)
    assert sparse.issparse(stack.fit(sparse.csr_matrix(X), y).transform(sparse.csr_matrix(X)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stack_method": "decision_function"}, "'first' .* has no decision_function"),
        ({"final_estimator": LinearRegression()}, "final_estimator must be"),
        ({"final_estimator": [GaussianNB(), [GaussianNB()]]}, "final_estimator must be"),
        ({"final_estimator": []}, "final_estimator must be"),
        (
            {"final_estimator": [RidgeClassifier(), GaussianNB()], "stack_method": "predict_proba"},
            "RidgeClassifier. has no predict_proba",
        ),
        ({"holdout": 1.0}, "holdout must be"),
        ({"holdout": [0.5, 0.5]}, "holdout must be"),
        ({"holdout": 0.5, "cv": "prefit"}, "holdout cannot be combined"),
        ({"cv": [(np.arange(15), np.arange(10, 20))]}, "tests on rows that it also trains on"),
    ],
)
def test_invalid_param_raises_before_training(options, message):
    with pytest.raises(ValueError, match=message):
        StackingClassifier([("first", FailingClassifier())], **options).fit(
            ROWS[:20, None], ROWS[:20] % 2
        )


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_splitter_that_divides_group_raises():
    with pytest.raises(ValueError, match="one group on both sides"):
        make_leak_detecting_stack(1, cv=KFold()).fit(ROWS[:, None], ROWS, groups=ROWS % 24)


def test_stacking_supports_precomputed_kernel():
    X, y = make_regression(200)
    stack = StackingClassifier([("svm", SVC(kernel="precomputed"))]).fit(X @ X.T, y > 1)
    assert stack.score(X @ X.T, y > 1) > 0.85


@pytest.mark.parametrize("weights", [None, np.arange(600) % 7], ids=["plain", "weighted"])
def test_duplicate_rows_are_assigned_to_same_fold(weights):
    X, y = make_regression(200)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    stack = StackingRegressor([("a", LeakDetector())], LeakDetector()).fit(X, y, weights)
    assert not stack.final_estimator_.X_.any()
    booster = GradientBoostingRegressor(n_estimators=3)
    predicted = cross_validate(booster, X, y, sample_weight=weights).predictions.reshape(3, -1)
    np.testing.assert_array_equal(np.nanmin(predicted, axis=0), np.nanmax(predicted, axis=0))


def test_rows_with_equal_bins_use_sklearn_folds():
    X, y = make_regression(2000)
    X, y, booster = X[:, :2], discretize_target(y, 2), GradientBoostingClassifier(n_estimators=2)
    actual, reference = (
        cross_validate(booster, X, y, cv).predictions for cv in (5, StratifiedKFold())
    )
    np.testing.assert_array_equal(actual, reference)


def test_class_of_one_duplicated_row_is_in_every_fold():
    X, y = make_regression(200)[0][np.r_[:200, [0] * 9]], np.r_[1, [0] * 199, [1] * 9]
    assert StackingClassifier([("a", DecisionTreeClassifier())]).fit(X, y).score(X, y) == 1


def test_extreme_target_does_not_affect_final_estimator():
    (X, y), (X_test, y_test) = make_regression(600), make_regression(500, 1, 0)
    y[5] = 1e6
    stack = StackingRegressor([("a", RandomForestRegressor(10))]).fit(X, y)
    assert np.median(abs(stack.predict(X_test) - y_test)) < 0.2


def test_text_input_is_not_converted_to_fixed_width_array():
    texts, y = ["good day", "bad night"] * 250 + ["bad " * 50_000], [1, 0] * 250 + [0]
    base_estimator = make_pipeline(CountVectorizer(), LogisticRegression())
    stack = StackingClassifier([("words", base_estimator)], n_jobs=1)
    peak = measure_peak_bytes(stack.fit, texts, y)
    assert peak < 50_000_000
    assert stack.predict(["good", "bad"]).tolist() == [1, 0]


@pytest.mark.parametrize("class_sizes", [[40, 1, 40, 40], [1, 40, 40], [80, 1]], ids=str)
@pytest.mark.parametrize(
    ("base_estimator", "stack_method"),
    [
        (LogisticRegression(class_weight={1: 2}), "predict_proba"),
        (LogisticRegression(), "predict"),
        (LinearSVC(), "decision_function"),
        (GradientBoostingClassifier(n_estimators=10), "auto"),
    ],
    ids=str,
)
def test_class_can_be_absent_from_training_fold(class_sizes, base_estimator, stack_method):
    y = np.arange(len(class_sizes)).repeat(class_sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 4)) + 8 * np.eye(4)[y]
    stack = StackingClassifier([("base", base_estimator)], stack_method=stack_method).fit(X, y)
    assert stack.predict_proba(X).shape == (len(y), len(class_sizes))
    assert stack.score(X, y) > 0.95


@pytest.mark.parametrize("stack_method", ["predict_proba", "decision_function", "predict"])
def test_prefit_estimator_with_labels_that_resemble_indices(stack_method):
    y = np.arange(90) % 3 + 1
    X, rows = 5 * y[:, None] + np.random.default_rng(0).random((90, 1)), y < 3
    prefit = LogisticRegression().fit(X[rows], y[rows])
    stack = StackingClassifier([("prefit", prefit)], cv="prefit", stack_method=stack_method)
    outputs = pickle.loads(pickle.dumps(stack.fit(X, y))).transform(X[rows])
    class_indices = outputs[:, 0] if stack_method == "predict" else outputs.argmax(axis=1)
    np.testing.assert_array_equal(class_indices, y[rows] - 1)


class GroupChecker(RegressorMixin, BaseEstimator):
    """Require `groups`, and that they equal the last column of X."""

    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def fit(self, X, y, sample_weight=None, groups=None):
        np.testing.assert_array_equal(groups, X[:, -1])
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return X[:, -1]


class UnweightedGroupChecker(GroupChecker):
    __metadata_request__fit: ClassVar = {}

    def fit(self, X, y, groups=None):
        return super().fit(X, y, groups=groups)


def make_checked_stack(estimator):
    return StackingRegressor([("inner", estimator)], GroupChecker(), cv=2, passthrough=True)


WRAPPERS = {
    "plain": lambda estimator: estimator,
    "pipeline": lambda estimator: make_pipeline("passthrough", estimator),
    "bagging": lambda estimator: BaggingRegressor(estimator, 2),
    "voting": lambda estimator: VotingRegressor([("a", estimator), ("b", GroupChecker())]),
    "stack": make_checked_stack,
    "transformed_target": TransformedTargetRegressor,
}


@pytest.mark.parametrize("is_routing_enabled", [False, True])
@pytest.mark.parametrize("outer", WRAPPERS)
@pytest.mark.parametrize("inner", ["pipeline", "bagging", "voting", "stack"])
def test_groups_reach_nested_estimators(outer, inner, is_routing_enabled):
    groups = ROWS % 24
    checker = UnweightedGroupChecker() if outer == "plain" else GroupChecker()
    estimator = WRAPPERS[outer](WRAPPERS[inner](checker))
    layers = [[GroupChecker()], make_pipeline(GroupChecker())]
    stack = StackingRegressor([("a", estimator)], layers, cv=2, passthrough=True, n_jobs=1)
    with config_context(enable_metadata_routing=is_routing_enabled):
        stack.fit(groups[:, None], ROWS, groups=groups)
    assert checker.get_metadata_routing().fit.requests["groups"] is None


@pytest.mark.parametrize("is_routing_enabled", [False, True])
@pytest.mark.parametrize("cv", [2, GroupKFold(2)], ids=str)
def test_groups_reach_splitter_of_search(cv, is_routing_enabled):
    stack = StackingRegressor([("search", GridSearchCV(LinearRegression(), {}, cv=cv))], n_jobs=1)
    with config_context(enable_metadata_routing=is_routing_enabled):
        assert stack.fit(ROWS[:, None], ROWS, groups=ROWS % 24).score(ROWS[:, None], ROWS) > 0.99


def test_routing_passes_groups_to_stack_and_respects_declined_request():
    groups = ROWS % 24
    with config_context(enable_metadata_routing=True):
        for estimator in (make_checked_stack(GroupChecker()), RandomForestRegressor(2)):
            options = {"cv": GroupKFold(2), "params": {"groups": groups}, "error_score": "raise"}
            cross_val_score(estimator, groups[:, None], ROWS, **options)
        booster = GradientBoostingRegressor(early_stopping=True, n_estimators=3)
        estimators = [("a", booster), ("b", clone(booster).set_fit_request(groups=False))]
        stack = StackingRegressor(estimators, cv=2).fit(ROWS[:, None], ROWS, groups=groups)
    assert ["groups" in model.validation_plan_ for model in stack.estimators_] == [True, False]
