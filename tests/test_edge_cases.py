"""Valid but unusual inputs, for every family of estimators."""

import datetime as dt
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import discretize_target, make_regression
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor as SklearnTreeRegressor

import boostcore
from boostcore import GradientBoostingRegressor
from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.training_data import TargetSpec, prepare_training_data
from boostcore._training.validation.holdout import split_holdout
from boostcore._training.validation.row_units import find_row_units

FAMILIES = [
    "GradientBoosting",
    "AdaBoost",
    "DecisionTree",
    "RandomForest",
    "ExtraTrees",
    "Bagging",
    "Voting",
    "Stacking",
]


def make_estimator(family, task):
    estimator_class = getattr(boostcore, family + task)
    if family in ("Voting", "Stacking"):
        return estimator_class(
            [(name, make_estimator(name, task)) for name in ("GradientBoosting", "RandomForest")]
        )
    return (
        estimator_class(n_estimators=20)
        if family in ("RandomForest", "ExtraTrees")
        else estimator_class()
    )


@pytest.fixture(params=FAMILIES)
def regressor(request):
    return make_estimator(request.param, "Regressor")


@pytest.fixture(params=FAMILIES)
def classifier(request):
    return make_estimator(request.param, "Classifier")


X, Y = make_regression(600)
X_TEST, Y_TEST = make_regression(600, 1)


def make_temporal_data(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    day, town = rng.integers(0, 300, n_rows), rng.integers(0, 4, n_rows)
    columns = {
        "placed on": np.datetime64("2024-01-01", "ms") + day.astype("m8[D]"),
        "town": np.array(["Ely", "Ayr", "Rye", "Wem"])[town].tolist(),
        "items": [count or None for count in rng.integers(0, 4, n_rows).tolist()],
    }
    return columns, 4.0 * (day > 170) + 3 * (town % 2)


def test_dataframes_with_dates_text_and_missing_values_match(regressor):
    (columns, y), (test_columns, y_test) = make_temporal_data(400), make_temporal_data(100, 1)
    predicted = regressor.fit(pd.DataFrame(columns), y).predict(pd.DataFrame(test_columns))
    assert r2_score(y_test, predicted) > 0.95
    for make_frame in (pl.DataFrame, pa.table):
        reordered = make_frame(dict(reversed(test_columns.items())))
        np.testing.assert_array_equal(regressor.predict(reordered), predicted)
        np.testing.assert_array_equal(
            regressor.fit(make_frame(columns), y).predict(reordered), predicted
        )
    with pytest.raises(ValueError, match="town"):
        regressor.predict(pd.DataFrame(test_columns).drop(columns="town"))


def test_memory_layouts_and_sparse_input_match(regressor):
    features = np.where(abs(X) < 0.5, 0, X)
    expected = regressor.fit(features, Y).predict(features)
    strided = np.repeat(features[::-1], 2, axis=1)[::-1, ::2]
    strided.flags.writeable = False
    for X_variant in (
        strided,
        features.astype(">f8"),
        features.tolist(),
        sparse.coo_array(features),
    ):
        np.testing.assert_array_equal(regressor.fit(X_variant, Y).predict(X_variant), expected)


@pytest.mark.parametrize(("scale", "shift"), [(1e-20, 0), (1e25, 0), (1, 1e10)])
def test_accuracy_is_independent_of_scale_and_shift(regressor, scale, shift):
    baseline_error = 1 - regressor.fit(X, Y).score(X_TEST, Y_TEST)
    regressor.fit(X * scale + shift, Y * scale + shift, np.full(len(Y), 1 / len(Y)))
    assert (
        1 - regressor.score(X_TEST * scale + shift, Y_TEST * scale + shift) < 1.3 * baseline_error
    )


def test_zero_weight_rows_do_not_affect_model(regressor):
    expected = regressor.fit(X, Y).predict(X_TEST)
    regressor.fit(np.r_[X, 9 * X], np.r_[Y, Y + 99], np.repeat([1, 0], len(Y)))
    np.testing.assert_allclose(regressor.predict(X_TEST), expected)


def test_classifier_handles_infinity_nan_and_constant_columns(classifier):
    values = np.array([-np.inf, -2, 2, np.inf, np.nan])
    features = np.c_[np.full(5, np.nan), values, np.ones(5)]
    labels = np.array([0, 1, 1, 0, 1])
    classifier.fit(features.repeat(40, axis=0), labels.repeat(40))
    assert classifier.predict(np.c_[np.ones(5), values, -values]).tolist() == labels.tolist()


LABELS = {
    "text": np.array(["é", "", "nan"]),
    "large": np.array([2**63 + 1, 2**63 + 2, 7], "u8"),
    "negative": np.array([-5, 100, 3], "i1"),
    "floats": np.array([-1.0, 1e15, 2.0]),
    "booleans": np.array([True, False, True]),
    "dates": np.array(["2020", "1999", "2001"], "M8[D]"),
    "objects": np.array([dt.date(2020, 1, day) for day in (3, 1, 2)]),
    "bytes": np.array([b"b", b"\xff", b"a"]),
}


@pytest.mark.parametrize("labels", LABELS)
def test_predicted_labels_retain_dtype(classifier, labels):
    y = LABELS[labels][discretize_target(X[:200, 0], 3)]
    predicted = classifier.fit(X[:200], y).predict(X[:200])
    assert predicted.dtype == y.dtype
    assert classifier.score(X[:200], y) == np.mean(predicted == y) > 0.95
    np.testing.assert_array_equal(classifier.classes_, np.unique(y))


@pytest.mark.parametrize(
    "container",
    [
        pd.Categorical,
        pd.array,
        pl.Series,
        pa.array,
        lambda y: pa.array(y).dictionary_encode(),
        list,
    ],
)
@pytest.mark.parametrize("labels", [["b", "a"], [2**62 + 1, 2**62], [True, False]], ids=str)
def test_labels_are_accepted_in_any_container(container, labels):
    y = labels * 15
    model = boostcore.GradientBoostingClassifier().fit(np.tile([[0], [1]], (15, 1)), container(y))
    assert list(map(repr, model.predict([[0], [1]]).tolist())) == list(map(repr, labels))


def test_classifier_handles_few_rows_and_single_row_class(classifier):
    features, y = np.arange(24.0)[:, None], np.repeat(["low", "high", "odd"], [12, 11, 1])
    assert classifier.fit(features, y).classes_.tolist() == ["high", "low", "odd"]
    assert classifier.predict([[3], [16]]).tolist() == ["low", "high"]


@pytest.mark.parametrize("y", [np.arange(100_000) / 7, np.arange(100_000), np.arange(3000) % 2000])
def test_classifier_rejects_continuous_target(classifier, y):
    with pytest.raises(ValueError, match=r"continuous|100,000 classes"):
        classifier.fit(np.zeros((len(y), 1)), y)


def test_unpickled_estimator_predicts_concurrently(regressor):
    expected = regressor.fit(X, Y).predict(X_TEST)
    restored = pickle.loads(pickle.dumps(regressor))
    with ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(restored.predict, np.array_split(X_TEST, 12)))
    np.testing.assert_allclose(np.concatenate(predictions), expected, rtol=1e-12)


def test_log_link_losses_fit_large_counts():
    counts = np.random.default_rng(0).poisson(np.exp(14 + X[:, 0]))
    for loss in ("poisson", "tweedie", "gamma"):
        assert GradientBoostingRegressor(loss=loss).fit(X, counts).score(X, counts) > 0.99


def split_row_indices(features, y, keep_raw):
    """Return the input row indices of the training and validation sets of a 10% holdout."""
    training, _, _ = prepare_training_data(
        FitInputs(X=features, y=y),
        TargetSpec(is_classification=False),
        None if keep_raw else BinningConfig(),
        ExecutionConfig(n_jobs=1),
        track_input_rows=True,
    )
    subsets = split_holdout(training, find_row_units(training), 0.1, 0, False)
    return [subset.input_row_indices for subset in subsets]


@pytest.mark.parametrize("keep_raw", [False, True])
def test_holdout_does_not_separate_duplicate_rows(keep_raw):
    train_rows, validation_rows = split_row_indices(np.tile(X, (5, 1)), np.tile(Y, 5), keep_raw)
    assert len(validation_rows) == 300
    assert not set(train_rows % len(Y)) & set(validation_rows % len(Y))


@pytest.mark.parametrize(
    "encode", [lambda codes: codes.astype(str)[:, None], lambda codes: np.eye(400)[codes]]
)
def test_holdout_retains_every_category(encode):
    codes = np.tile(np.arange(400), 12)
    train_rows, _ = split_row_indices(encode(codes), np.sin(codes), False)
    assert len(set(codes[train_rows])) == 400


def test_external_estimator_holdout_does_not_leak_duplicates():
    features, y = make_regression(300, noise_scale=3)
    booster = boostcore.AdaBoostRegressor(
        SklearnTreeRegressor(), n_estimators=5, early_stopping=True
    )
    booster.fit(np.tile(features, (6, 1)), np.tile(y, 6))
    assert booster.history_["validation_error"].min() > 4


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="AddressSanitizer reserves terabytes of address space",
)
@pytest.mark.parametrize("family", ["GradientBoosting", "RandomForest"])
def test_allocation_failure_raises_memory_error(family):
    script = f"""
import re, resource, numpy as np, boostcore
X = np.random.default_rng(0).random((400_000, 8))
model = boostcore.{family}Regressor(n_estimators=2, max_depth=6, n_jobs=2)
expected = model.fit(X[:99], X[:99, 0]).predict(X[:9])
size = 1024 * int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1])
for headroom_mib in (1, 3, 5, 9):
    resource.setrlimit(resource.RLIMIT_AS, (size + headroom_mib * 2**20, -1))
    try:
        model.fit(X, X[:, 0])
    except MemoryError:
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        print((model.predict(X[:9]) == expected).all())
"""
    result = subprocess.run([sys.executable, "-Pc", script], capture_output=True, text=True)
    assert result.stdout.split() == ["True"] * 4, result.stderr


@pytest.mark.parametrize("family", ["GradientBoosting", "RandomForest", "ExtraTrees", "Bagging"])
def test_extreme_weight_does_not_affect_other_rows(family):
    weights = np.r_[1e7, np.ones(len(Y) - 1)]
    assert make_estimator(family, "Regressor").fit(X, Y, weights).score(X_TEST, Y_TEST) > 0.95


@pytest.mark.parametrize("outlier", [1e4, 1e9])
@pytest.mark.parametrize("family", ["GradientBoosting", "DecisionTree", "RandomForest"])
def test_extreme_target_does_not_affect_other_rows(family, outlier):
    features, y = make_regression(3000)
    features[:60], y[0] = 5, outlier
    assert make_estimator(family, "Regressor").fit(features, y).score(X_TEST, Y_TEST) > 0.95


def test_zero_weight_row_accepts_nan_target():
    y, weights = np.r_[np.nan, Y[1:]], np.r_[0, np.ones(len(Y) - 1)]
    assert GradientBoostingRegressor().fit(X, y, weights).score(X, Y) > 0.95


def test_meta_estimators_accept_dicts_records_and_mixed_lists():
    columns = {"size": X[:, 0], "town": np.where(X[:, 1] > 0, "Ely", "Ayr")}
    frame, y = pd.DataFrame(columns), X[:, 0] + (X[:, 1] > 0)
    base_estimator = GradientBoostingRegressor(n_estimators=40)
    variants = [columns, frame.to_records(index=False), pa.record_batch(columns)]
    for ensemble in (
        boostcore.BaggingRegressor(base_estimator, 3, bootstrap_features=True, random_state=1),
        boostcore.StackingRegressor([("one", base_estimator)], base_estimator, passthrough=True),
    ):
        expected = ensemble.fit(frame, y).predict(frame)
        assert ensemble.predict(frame.iloc[0].to_dict()) == expected[:1]
        for X_variant in (*variants, frame.to_numpy().tolist()):
            np.testing.assert_allclose(ensemble.fit(X_variant, y).predict(X_variant), expected)


def test_integer_labels_outside_numpy_range_round_trip(tmp_path):
    labels, features = [-1, 2**63 + 1, 2**63 + 2], [[0], [1], [2]]
    boostcore.DecisionTreeClassifier().fit(features, labels).model_.save(tmp_path / "model")
    assert boostcore.load(tmp_path / "model").predict(features).tolist() == labels
