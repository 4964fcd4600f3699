"""Models with derived features: prediction, explanation, files and averaging."""

import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from derived_models import (
    COLUMN_NAMES,
    evaluate_reference,
    extend_rows,
    fit_model_pair,
    make_derived_features,
    make_rows,
)
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import boostcore
from boostcore import plot
from boostcore._data.derived.derived_feature import DerivedFeature
from boostcore._data.derived.feature_selection import FeatureSelection
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._model.model_averaging import average_models

FIXTURES = Path(__file__).with_name("fixtures")
X_TEST = make_rows(700, seed=1, n_shops=8)[0]  # with two shops that have no key
X_EXTENDED = extend_rows(X_TEST, make_derived_features())


def make_random_feature(rng, X, operation):
    n_columns = 2 if operation in ("difference", "product", "ratio") else rng.integers(1, 5)
    columns = tuple(rng.permutation(X.shape[1])[:n_columns].tolist())
    if operation in ("projection", "distance"):
        return DerivedFeature(operation, columns, rng.random((3, n_columns)) - [[0.5], [0.5], [0]])
    if operation == "combination":
        keys = X[: rng.integers(1, 99), columns]
        keys = np.unique(np.where(np.isnan(keys), np.inf, keys), axis=0)
        return DerivedFeature(operation, columns, keys)
    return DerivedFeature(operation, columns)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array])
def test_evaluation_matches_reference(convert):
    rng = np.random.default_rng(0)
    X = rng.choice([0, 0, 0, -0.0, 1, -2, 0.5, np.nan, np.inf, -np.inf], (300, 4))
    operations = ["difference", "product", "ratio", "projection", "distance", "combination"] * 10
    features = [make_random_feature(rng, X, operation) for operation in operations]
    schema = Schema(tuple(map(FeatureInfo, range(4))), has_names=False)
    selection = FeatureSelection(schema, features, [2, *range(4, 64)])
    expected = [X[:, 2], *(evaluate_reference(feature, X) for feature in features)]
    assert_array_equal(selection.read_values(adapt_input(convert(X))), expected)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_all_prediction_paths_match_precomputed_columns(n_classes):
    model, plain_model = fit_model_pair(n_classes=n_classes)
    assert set(range(6, 11)) <= set(model.trees.feature.tolist())
    expected, frame = plain_model.predict_raw(X_EXTENDED), pd.DataFrame(X_TEST, None, COLUMN_NAMES)
    for X in (X_TEST, frame.iloc[:, ::-1], sparse.csr_array(X_TEST), sparse.csc_array(X_TEST)):
        assert_array_equal(model.predict_raw(X), expected)
        assert_array_equal(model.predict_raw(X, rounds=(0, 12), n_jobs=2), expected)
        assert_array_equal(list(model.staged_raw(X))[-1], expected)
        assert_array_equal(model.apply(X), plain_model.apply(X_EXTENDED))
    assert_array_equal(model.predict_raw(X_TEST[:40]), expected[:40])
    for index, row in enumerate(frame[:200].to_dict("records")):
        for X in (row, X_TEST[index : index + 1]):
            scores = model._small_batch_predictor.predict_scores(X)
            assert_array_equal(scores, expected[index : index + 1])


def test_operands_may_be_text_categories():
    X = pd.DataFrame({"color": ["red", "blue"] * 50, "size": ["S", "S", "L", "L"] * 25})
    y = np.array([0.0, 1, 1, 0] * 25)
    keys = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    extended = X.assign(pair=pd.Categorical([3, 1, 2, 0] * 25))
    plain_model = boostcore.DecisionTreeRegressor(max_depth=1).fit(extended, y).model_
    model = replace(
        plain_model,
        schema=plain_model.schema.select_features([0, 1]),
        derived_features=(DerivedFeature("combination", (0, 1), keys),),
    )
    assert_array_equal(model.predict(X), y)
    assert [model.predict(row)[0] for row in X[:4].to_dict("records")] == [0, 1, 1, 0]
    unseen_prediction = plain_model.predict({"color": None, "size": "S", "pair": None})
    assert model.predict({"color": "green", "size": "S"}) == unseen_prediction
    root = model.to_frame().iloc[0]
    assert root["feature"] == "combination(color, size)"
    assert root["categories"] in [("(blue, L)", "(red, S)"), ("(blue, S)", "(red, L)")]


@pytest.mark.parametrize("n_classes", [0, 3])
def test_credit_is_divided_among_columns(n_classes):
    model, plain_model = fit_model_pair(n_classes=n_classes)
    shares = np.eye(11, 6)
    shares[6, [0, 1]] = shares[8, [3, 4]] = shares[9, [1, 2]] = shares[10, [1, 3]] = 0.5
    shares[7, [0, 2]] = 0.25, 0.75
    values = model.shap_values(X_TEST)
    expected = np.einsum("rf...,fc->rc...", plain_model.shap_values(X_EXTENDED), shares)
    assert_allclose(values, expected, atol=1e-12)
    assert_allclose(values.sum(axis=1) + model.expected_value, model.predict_raw(X_TEST), atol=1e-9)
    for kind in ("gain", "splits"):
        assert_allclose(model.importances(kind), plain_model.importances(kind) @ shares)
    depths = np.where(shares > 0, plain_model.importances("mean_depth")[:, None], np.nan)
    assert (model.importances("mean_depth")[:5] <= np.nanmin(depths[:, :5], axis=0) + 1e-12).all()


def test_dumps_and_plots_show_expressions():
    model = fit_model_pair()[0]
    assert set(model.to_frame()["feature"].dropna()) - set(COLUMN_NAMES) == {
        "width * height",
        "projection_1(depth, width)",
        "combination(shop, weekday)",
        "height / depth",
        "distance_4(height, shop)",
    }
    assert "'projection_1(depth, width)' <= " in model.to_text()
    ax = plot.tree(model, ax=Figure().subplots())
    assert any(text.get_text().startswith("projection_1(depth") for text in ax.texts)
    ax = plot.shap_summary(model, X_TEST[:20], ax=Figure().subplots())
    assert {label.get_text() for label in ax.get_yticklabels()} == set(COLUMN_NAMES)


def test_unsupported_uses_raise(tmp_path):
    model, (X, y) = fit_model_pair()[0], make_rows(100)
    for export in (model.to_lightgbm, model.to_onnx):
        with pytest.raises(ValueError, match=r"has derived features, such as 'distance_4"):
            export(tmp_path / "model")
    with pytest.raises(ValueError, match=r"Dataset.*derived features.*Pass the raw table"):
        model.predict(boostcore.Dataset(X, y))
    with pytest.raises(ValueError, match="init_model has derived features"):
        boostcore.GradientBoostingRegressor().fit(X, y, init_model=model)


def test_only_derived_features_need_format_2(tmp_path):
    for model, version, X in zip(fit_model_pair(), (2, 1), (X_TEST, X_EXTENDED), strict=True):
        model.save(tmp_path / "model")
        with zipfile.ZipFile(tmp_path / "model") as archive:
            assert json.loads(archive.read("model.json"))["version"] == version
        for restored in (boostcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert_array_equal(restored.predict(X), model.predict(X))
            assert_array_equal(restored.importances(), model.importances())


def test_version_2_model_file_loads():
    model = boostcore.load(FIXTURES / "version-2-derived.boostcore")
    expected = json.loads((FIXTURES / "version-2-derived.json").read_text())
    assert model.predict(np.array(expected["rows"], float)).tolist() == expected["predictions"]
    assert model.derived_features == make_derived_features()


@pytest.mark.parametrize(
    "feature",
    [
        DerivedFeature("power", (0, 1)),
        DerivedFeature("product", (0,)),
        DerivedFeature("product", (0, 6)),
        DerivedFeature("product", (1, 1)),
        DerivedFeature("ratio", (-1, 0)),
        DerivedFeature("ratio", (1.0, 0)),
        DerivedFeature("ratio", (1, 0), np.ones((3, 2))),
        DerivedFeature("projection", (0, 1), np.ones((2, 2))),
        DerivedFeature("projection", (0, 1), np.zeros((3, 2))),
        DerivedFeature("distance", (0,), np.array([[np.nan], [0], [1]])),
        DerivedFeature("distance", (), np.ones((3, 0))),
        DerivedFeature("combination", (0, 1)),
        DerivedFeature("combination", (0,), np.full((1, 1), np.nan)),
        DerivedFeature("combination", (0, 1), np.array([[1.0, 2], [1, 2]])),
        DerivedFeature("combination", tuple(range(5)), np.ones((1, 5))),
    ],
)
def test_invalid_feature_is_rejected(feature, tmp_path):
    model = fit_model_pair()[0]
    with pytest.raises(ValueError, match="its derived feature 0 is invalid"):
        replace(model, derived_features=(feature, *model.derived_features[1:])).save(tmp_path / "m")


@pytest.mark.parametrize("n_classes", [0, 3])
def test_average_has_weighted_scores_and_only_used_features(n_classes, tmp_path):
    models = [
        fit_model_pair((3, 0), n_classes, 7)[0],
        fit_model_pair((), n_classes, 3)[0],
        fit_model_pair((4,), n_classes, 3)[0],
        fit_model_pair((2, 0), n_classes, 12)[0],
    ]
    unused_feature = make_derived_features()[1]
    trees = replace(models[1].trees, bin_edges=(*models[1].trees.bin_edges, np.ones(1)))
    models[1] = replace(models[1], trees=trees, derived_features=(unused_feature,))
    weights = [2, 1, 0, 5]
    average_models(models, weights).save(tmp_path / "model")
    average = boostcore.load(tmp_path / "model")
    assert average.derived_features == tuple(make_derived_features()[i] for i in (3, 0, 2))
    expected = np.average([model.predict_raw(X_TEST) for model in models], axis=0, weights=weights)
    assert_allclose(average.predict_raw(X_TEST), expected, atol=1e-12)
    stages = list(average.staged_raw(X_TEST))
    assert len(stages) == average.n_rounds == 11
    assert_array_equal(stages[-1], average.predict_raw(X_TEST))


def test_rounds_of_average_advance_all_models():
    models = [fit_model_pair((0,), 0, 12)[0], fit_model_pair((3,), 0, 12)[0]]
    expected = np.mean([model.predict_raw(X_TEST, rounds=(0, 5)) for model in models], axis=0)
    assert_allclose(average_models(models, [1, 1]).predict_raw(X_TEST, rounds=(0, 5)), expected)
