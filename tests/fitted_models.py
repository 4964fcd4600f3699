"""Cached fitted estimators, one for each type of model, and generators of their input data."""

from functools import cache

import numpy as np
import pandas as pd
from datasets import discretize_target, make_mixed_features
from sklearn.base import clone, is_classifier

import boostcore
from boostcore import GradientBoostingClassifier as Classifier
from boostcore import GradientBoostingRegressor as Regressor

SMALL_MODEL_PARAMS = {"preset": "plain", "n_estimators": 9, "max_leaf_nodes": 12}
# Case name -> (estimator, number of classes or targets).
MODEL_CASES = {
    "regression": (Regressor(**SMALL_MODEL_PARAMS), 1),
    "poisson": (Regressor(loss="poisson", max_bins=700, **SMALL_MODEL_PARAMS), 1),
    "targets": (Regressor(**SMALL_MODEL_PARAMS), 2),
    "quantiles": (Regressor(loss="quantile", quantile=[0.45, 0.5], **SMALL_MODEL_PARAMS), 1),
    "binary": (Classifier(**SMALL_MODEL_PARAMS), 2),
    "exponential": (Classifier(loss="exponential", **SMALL_MODEL_PARAMS), 2),
    "multiclass": (Classifier(**SMALL_MODEL_PARAMS), 3),
    "vector leaves": (Classifier(vector_leaves=True, **SMALL_MODEL_PARAMS), 4),
    "stumps": (boostcore.AdaBoostClassifier(n_estimators=12), 2),
    "votes": (boostcore.AdaBoostClassifier(n_estimators=12), 3),
    "real votes": (boostcore.AdaBoostClassifier(n_estimators=5, algorithm="real"), 3),
    "median": (boostcore.AdaBoostRegressor(n_estimators=5), 1),
    "tree": (boostcore.DecisionTreeRegressor(), 1),
    "binary forest": (boostcore.RandomForestClassifier(3, max_depth=5), 2),
    "forest": (boostcore.RandomForestClassifier(3), 4),
    "extra-trees": (boostcore.ExtraTreesRegressor(3, max_depth=6), 2),
}
# The cases whose raw prediction is a sum or mean over trees, not a weighted median.
ADDITIVE_CASES = [case for case in MODEL_CASES if case != "median"]


def make_frame_data(n_rows, seed=0):
    """Return a DataFrame and y. It has NaN, and string, integer and ordered categories."""
    X, y, _ = make_mixed_features(
        n_rows,
        seed,
        ["continuous", "with_missing", "categorical", "discrete", "categorical", "discrete"],
    )
    is_missing = np.random.default_rng(seed).random(n_rows) < 0.1
    columns = {
        "net size": X[:, 0],
        "with_missing": X[:, 1],
        "town": pd.Categorical(np.where(is_missing, None, [f"é{code:.0f}" for code in X[:, 2]])),
        "grade": pd.Categorical.from_codes(X[:, 3].astype(int), list("fedcba"), ordered=True),
        "shop": pd.Categorical(X[:, 4].astype(int) * 7 - 20),
        "stars": pd.Categorical(X[:, 5].astype(int) * 10, ordered=True),
    }
    return pd.DataFrame(columns), y + 2 * is_missing


def make_array_data(n_rows, seed=0):
    """Return a float array, whose column 2 holds category codes, and y."""
    column_types = ["continuous", "with_missing", "categorical", "skewed", "constant"]
    return make_mixed_features(n_rows, seed, column_types)[:2]


@cache
def get_fitted_model(case, make_data=make_frame_data):
    """Return the estimator `MODEL_CASES[case]`, fitted on 1,500 rows from `make_data`."""
    estimator, n_outputs = MODEL_CASES[case]
    X, y = make_data(1500)
    if is_classifier(estimator):
        y = np.array(["b", "a", "d", "c"])[discretize_target(y, n_outputs)]
    else:
        y = np.c_[y, y * y] if n_outputs > 1 else abs(y)
    return (
        clone(estimator)
        .set_params(**({} if make_data is make_frame_data else {"categorical_features": [2]}))
        .fit(X, y)
    )
