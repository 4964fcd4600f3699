"""The import of LightGBM's linear trees, and the export of linear leaves to LightGBM."""

import re

import lightgbm
import numpy as np
import pytest
from datasets import discretize_target
from fitted_models import make_array_data, make_frame_data

import boostcore
from boostcore._io.converters.lightgbm_format import ZERO_IS_MISSING

LIGHTGBM_PARAMS = {"linear_tree": True, "num_leaves": 40, "verbose": -1, "num_threads": 1}


def make_rows(n_rows, seed):
    """Return rows with ten numeric columns, the category codes of column 0, and a target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 11)) + np.arange(11) * 100
    X[:, 0] = rng.integers(5, size=n_rows)
    y = (X[:, 1:] - np.arange(1, 11) * 100).sum(axis=1) + X[:, 0] % 2 + rng.normal(size=n_rows)
    is_missing = rng.random((n_rows, 3)) < 0.1
    X[:, 1:4][is_missing] = np.nan
    return X, y + 5 * is_missing[:, 0]


@pytest.mark.parametrize(
    ("params", "n_classes"),
    [
        ({"objective": "regression"}, 0),
        ({"objective": "regression", "min_gain_to_split": 1e9}, 0),
        ({"objective": "regression", "use_missing": False}, 0),
        ({"objective": "binary", "sigmoid": 0.7}, 2),
        ({"objective": "multiclass", "num_class": 3}, 3),
    ],
)
def test_imported_linear_trees_predict_as_lightgbm(params, n_classes, tmp_path):
    X, y = make_rows(2000, 0)
    y = discretize_target(y, n_classes) if n_classes else y
    data = lightgbm.Dataset(X, y, categorical_feature=[0], params=LIGHTGBM_PARAMS | params)
    booster = lightgbm.train(LIGHTGBM_PARAMS | params, data, 5)
    X_test, _ = make_rows(500, 1)
    X_test[::7, 5], X_test[::9, 6] = np.nan, 1e3
    expected = booster.predict(X_test, raw_score=True) * params.get("sigmoid", 1)

    boostcore.from_lightgbm(booster).save(tmp_path / "model")
    model = boostcore.load(tmp_path / "model")
    scores = model.predict_raw(X_test)
    np.testing.assert_allclose(scores, expected, atol=1e-9)
    np.testing.assert_array_equal(
        np.concatenate([model.predict_raw(row[None]) for row in X_test]), scores
    )
    totals = model.shap_values(X_test).sum(axis=1) + model.expected_value
    np.testing.assert_allclose(totals, expected, atol=1e-9)
    assert abs(model.shap_values(X)).max() < 50  # although the features are far from 0

    model.to_lightgbm(tmp_path / "exported")
    exported = lightgbm.Booster(model_file=tmp_path / "exported")
    np.testing.assert_allclose(exported.predict(X_test), booster.predict(X_test), atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_exported_linear_leaves_predict_equally(n_classes, tmp_path):
    X, y = make_array_data(1500)
    X_test, _ = make_array_data(500, seed=1)
    X_test[::5, 0], X_test[::7, 0], X_test[::3, 3] = np.nan, -np.inf, 1e9
    params = {"n_estimators": 5, "linear_leaves": True, "categorical_features": [2]}
    if n_classes:
        estimator = boostcore.GradientBoostingClassifier(**params)
        expected = estimator.fit(X, discretize_target(y, n_classes)).predict_proba(X_test)
    else:
        estimator = boostcore.GradientBoostingRegressor(**params)
        expected = estimator.fit(X, y).predict(X_test)
    estimator.model_.to_lightgbm(tmp_path / "model")
    actual = lightgbm.Booster(model_file=tmp_path / "model").predict(X_test)
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    model = boostcore.from_lightgbm(tmp_path / "model")
    actual = model.predict_proba(X_test) if n_classes else model.predict(X_test)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_import_of_zero_coefficients(tmp_path):
    X, y = make_rows(500, 0)
    text = lightgbm.train(LIGHTGBM_PARAMS, lightgbm.Dataset(X, y), 3).model_to_string()
    # As `Booster.refit` does for a feature that is 0 in a leaf. The edit changes the trees' sizes.
    text, n_replacements = re.subn(r"leaf_coeff= *\S+", "leaf_coeff=0", text)
    assert n_replacements == 2
    booster = lightgbm.Booster(model_str=re.sub(r"tree_sizes=.*\n", "", text))
    model = boostcore.from_lightgbm(booster)
    np.testing.assert_allclose(model.predict(X), booster.predict(X), atol=1e-9)
    model.to_lightgbm(tmp_path / "exported")
    exported = lightgbm.Booster(model_file=tmp_path / "exported")
    np.testing.assert_allclose(exported.predict(X), booster.predict(X), atol=1e-9)


def test_import_of_a_term_on_a_feature_whose_zeros_are_missing_raises(tmp_path):
    booster = lightgbm.train(LIGHTGBM_PARAMS, lightgbm.Dataset(*make_rows(500, 0)), 2)
    # LightGBM does not train such a model, so give the first tree's splits that missing type.
    text = re.sub(
        r"(?<=decision_type=).*",
        lambda match: " ".join([str(ZERO_IS_MISSING)] * len(match[0].split())),
        booster.model_to_string(),
        count=1,
    )
    (tmp_path / "model").write_text(text)
    with pytest.raises(ValueError, match="zero_as_missing=True is not supported"):
        boostcore.from_lightgbm(tmp_path / "model")


def test_export_of_a_term_on_numeric_categories_raises(tmp_path):
    X, y = make_frame_data(1500)
    estimator = boostcore.GradientBoostingRegressor(
        n_estimators=5, linear_leaves=True, categorical_features=["town"]
    )
    estimator.fit(X, y)
    with pytest.raises(ValueError, match="codes of the categorical column 'shop'"):
        estimator.model_.to_lightgbm(tmp_path / "model")
