"""Invalid parameters and data raise errors that name the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import discretize_target, make_regression
from scipy import sparse

from boostcore import Dataset, GradientBoostingClassifier, GradientBoostingRegressor

X, Y = make_regression(100)
LABELS = discretize_target(Y, 2)


def replace_first(value, values):
    return np.r_[value, values[1:]]


@pytest.mark.parametrize("name", GradientBoostingClassifier().get_params())
@pytest.mark.parametrize("value", ["invalid", -1.5, float("nan"), [[]]], ids=str)
def test_every_param_is_validated(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        GradientBoostingClassifier(**{name: value}).fit(X, LABELS)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 2.5),
        ("learning_rate", 0),
        ("max_leaf_nodes", 1),
        ("max_depth", 0),
        ("min_samples_leaf", True),
        ("subsample", 1.01),
        ("max_features", 4),
        ("max_bins", 1),
        ("max_bins", 65_536),
        ("categorical_features", [3]),
        ("categorical_features", [True]),
        ("validation_fraction", 1),
        ("n_jobs", 0),
        ("class_weight", {5: 2}),
        ("class_weight", {0: -1}),
        ("class_weight", {0: 0, 1: 1}),
    ],
)
def test_out_of_range_param_raises(name, value):
    with pytest.raises(ValueError, match=name):
        GradientBoostingClassifier(**{name: value}).fit(X, LABELS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[:, 0]}, "X must have 2 dimensions"),
        ({"X": X[:0]}, "X has 0 sample"),
        ({"X": [[1, 2], [3]]}, "X is not a table"),
        ({"X": sparse.csr_array(X * 1j)}, "Complex data"),
        ({"X": sparse.csr_array(([1.0], [7], [0] + [1] * 100), (100, 3))}, "invalid sparse matrix"),
        ({"X": sparse.csr_array((100, 2**24 + 1))}, "16,777,217 columns; the limit"),
        ({"X": {"a": Y, "b": Y[1:]}}, "'b' of X has 99 rows"),
        ({"X": pd.DataFrame(X, columns=list("aba"))}, "distinct names"),
        ({"X": pd.DataFrame({"code": [1, "a"] * 50})}, "'code' of X mixes text"),
        ({"X": pd.DataFrame({"day": [pd.Timestamp("2020"), 1] * 50})}, "'day' of X mixes dates"),
        ({"X": pd.DataFrame({"tags": [{"a"}] * 100})}, "'tags' of X contains a set"),
        ({"X": pl.DataFrame(X).lazy()}, "X is a LazyFrame"),
        ({"X": pl.DataFrame({"pair": X})}, "'pair' of X contains several"),
        ({"X": Dataset(X), "y": None}, "target y is None"),
        ({"sample_weight": np.ma.masked_less(Y, 0)}, "sample_weight contains missing"),
        ({"y": None}, "target y is None"),
        ({"y": Y[1:]}, r"y has shape \(99,\)"),
        ({"y": X[:, :, None]}, r"y has shape \(100, 3, 1\)"),
        ({"y": replace_first(np.nan, Y)}, "y contains NaN"),
        ({"y": replace_first(np.inf, Y)}, "y contains NaN or infinity"),
        ({"y": replace_first(1e200, Y)}, "y ranges from"),
        ({"y": ["a"] * 100}, "y must contain numbers"),
        ({"sample_weight": np.ones(99)}, "sample_weight has shape"),
        ({"sample_weight": replace_first(-1, np.ones(100))}, "sample_weight contains a negative"),
        ({"sample_weight": replace_first(np.nan, np.ones(100))}, "sample_weight contains NaN"),
        ({"sample_weight": replace_first(1e30, np.ones(100))}, "sample_weight.*reduce the largest"),
        ({"sample_weight": np.zeros(100)}, "sample_weight is zero"),
        ({"X_val": X}, "y_val is None"),
        ({"y_val": Y}, "y_val requires X_val"),
        ({"X_val": X[:, :2], "y_val": Y}, "X_val has 2 features"),
        ({"X_val": X, "y_val": replace_first(np.nan, Y)}, "y_val contains NaN"),
        ({"X_val": X, "y_val": Y, "sample_weight_val": -Y}, "sample_weight_val"),
    ],
)
def test_failed_fit_reports_cause_and_retains_previous_model(changes, message):
    model = GradientBoostingRegressor(n_estimators=2).fit(X, Y)
    previous_predictions = model.predict(X)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**{"X": X, "y": Y} | changes)
    np.testing.assert_array_equal(model.predict(X), previous_predictions)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y, "continuous"),
        (np.zeros(100), "only one class"),
        (replace_first(np.nan, LABELS), "y contains NaN"),
        (["a", "b", "c", np.nan] * 25, "y contains missing"),
        (pd.Series(["a", "b", "c", None] * 25), "y contains missing"),
        (np.array(["a", 1] * 50, object), "several types"),
    ],
)
def test_invalid_labels_raise(y, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingClassifier().fit(X, y)


def test_unseen_validation_label_raises():
    with pytest.raises(ValueError, match="y_val contains the label"):
        GradientBoostingClassifier().fit(X, LABELS, X_val=X, y_val=LABELS + 1)


def test_class_and_category_count_limits_raise():
    ids = np.arange(70_000)
    with pytest.raises(ValueError, match="70,000 classes"):
        GradientBoostingClassifier().fit(ids[:, None], ids)
    with pytest.raises(ValueError, match="70,000 categories"):
        GradientBoostingRegressor(categorical_features=[0]).fit(ids[:, None], ids)


@pytest.mark.parametrize("n_estimators", [1, 100])
def test_divergence_raises(n_estimators):
    with pytest.raises(ValueError, match="learning_rate"):
        GradientBoostingRegressor(n_estimators=n_estimators, learning_rate=1e30).fit(X, Y)


@pytest.mark.parametrize("order", ["C", "F"])
def test_fit_and_predict_do_not_modify_inputs(order):
    inputs = [np.array(X, order=order), Y.copy(), np.arange(100) % 3 / 10]
    inputs[0][::5, 0] = np.nan
    originals = [array.copy() for array in inputs]
    GradientBoostingRegressor(early_stopping=True).fit(*inputs).predict(inputs[0])
    np.testing.assert_equal(inputs, originals)
    assert all(array.flags.writeable for array in inputs)


def test_reordered_validation_target_columns_raise():
    y, model = pd.DataFrame({"u": Y, "v": -Y}), GradientBoostingRegressor(n_estimators=1)
    with pytest.raises(ValueError, match=r"y_val has the columns \('v', 'u'\)"):
        model.fit(X, y, X_val=X, y_val=y[["v", "u"]])
    model.fit(X, y, X_val=X, y_val=y.add_suffix("_val"))
