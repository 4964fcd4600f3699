"""Exported models, evaluated by LightGBM and ONNX Runtime."""

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
from external_runtimes import predict_like_booster, run_onnx
from fitted_models import ADDITIVE_CASES, get_fitted_model, make_array_data, make_frame_data

import boostcore


def make_test_rows(make_data):
    X = make_data(600, 1)[0]
    if make_data is make_array_data:
        X[::7, 0], X[1::9, 2], X[2::9, 2], X[3::9, 3] = np.nan, np.nan, 77, np.inf
        return X
    X["town"] = X["town"].cat.rename_categories({"é3": "new"})
    X.loc[::5, ["shop", "grade", "net size", "stars"]] = np.nan
    return X


@pytest.mark.parametrize("make_data", [make_frame_data, make_array_data])
@pytest.mark.parametrize("case", [case for case in ADDITIVE_CASES if case != "quantiles"])
def test_lightgbm_export_matches_predictions(case, make_data, tmp_path):
    model, X = get_fitted_model(case, make_data).model_, make_test_rows(make_data)
    model.to_lightgbm(tmp_path / "model.txt")
    booster = lightgbm.Booster(model_file=tmp_path / "model.txt")
    np.testing.assert_allclose(booster.predict(X), predict_like_booster(model, X), atol=1e-12)
    reimported = boostcore.from_lightgbm(tmp_path / "model.txt")
    np.testing.assert_allclose(
        predict_like_booster(reimported, X), predict_like_booster(model, X), atol=1e-12
    )


def test_lightgbm_export_matches_shap_values(tmp_path):
    model, X = get_fitted_model("binary").model_, make_test_rows(make_frame_data)
    model.to_lightgbm(tmp_path / "model.txt")
    reference = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(X, pred_contrib=True)
    np.testing.assert_allclose(reference[:, :-1], model.shap_values(X), atol=1e-10)


@pytest.mark.parametrize(
    ("make_data", "dtype"),
    [(make_frame_data, "f8"), (make_array_data, "f8"), (make_array_data, "f4")],
)
@pytest.mark.parametrize("case", ADDITIVE_CASES)
def test_onnx_export_matches_predictions(case, make_data, dtype, tmp_path):
    model, X = get_fitted_model(case, make_data).model_, make_test_rows(make_data)
    X = X.astype(dtype) if make_data is make_array_data else X
    model.to_onnx(tmp_path / "model.onnx", dtype)
    predicted, *probabilities = run_onnx(tmp_path / "model.onnx", X)
    if model.classes is None:
        np.testing.assert_allclose(predicted, model.predict(X), rtol=1e-6, atol=1e-6)
    else:
        expected = model.predict_proba(X)
        np.testing.assert_allclose(probabilities[0], expected, atol=1e-6)
        has_no_tie = np.diff(np.sort(expected))[:, -1] > 1e-6
        np.testing.assert_array_equal(predicted[has_no_tie], model.predict(X)[has_no_tie])


@pytest.mark.parametrize(
    "names", [["a b", "a_b"], ['q"{,}:', "x\ntree_sizes=1"], ["", "prediction"], ["_0", "_1"]]
)
def test_export_escapes_feature_names_and_categories(names, tmp_path):
    categories = ["\n", 'end of trees"', "pandas_categorical:[]"]
    X = pd.DataFrame({names[0]: pd.Categorical(categories), names[1]: 1.0})
    model = boostcore.DecisionTreeRegressor().fit(X, [1, 2, 3]).model_
    model.to_lightgbm(tmp_path / "model.txt")
    assert lightgbm.Booster(model_file=tmp_path / "model.txt").predict(X).tolist() == [1, 2, 3]
    model.to_onnx(tmp_path / "model.onnx", "f8")
    X.columns = [entry.name for entry in onnx.load(tmp_path / "model.onnx").graph.input]
    assert run_onnx(tmp_path / "model.onnx", X)[0].tolist() == [1, 2, 3]


def test_unsupported_export_raises_and_writes_no_file(tmp_path):
    date_model = (
        boostcore.DecisionTreeRegressor().fit({"day": np.array([1, 2], "M8[D]")}, [0, 1]).model_
    )
    negative_code_tree = boostcore.DecisionTreeRegressor(categorical_features=[0])
    negative_code_tree.fit([[-1], [1]], [0, 1])
    for export, message in [
        (date_model.to_lightgbm, "'day', which holds dates"),
        (date_model.to_onnx, "'day', which holds dates"),
        (negative_code_tree.model_.to_lightgbm, "only integers from 0"),
        (get_fitted_model("quantiles").model_.to_lightgbm, "'sorted' link"),
    ]:
        with pytest.raises(ValueError, match=message):
            export(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("training_dtype", "export_args", "input_dtype"),
    [("f8", [], "f8"), ("f4", [], "f4"), ("f8", ["f4"], "f4")],
)
def test_onnx_input_defaults_to_float64_if_float32_merges_bins(
    training_dtype, export_args, input_dtype, tmp_path
):
    days = (20240101 + np.arange(28)[:, None]).astype(training_dtype)
    model = boostcore.DecisionTreeRegressor().fit(days, np.arange(28)).model_
    model.to_onnx(tmp_path / "model.onnx", *export_args)
    predicted = run_onnx(tmp_path / "model.onnx", days.astype(input_dtype))[0]
    np.testing.assert_allclose(predicted, model.predict(days.astype(input_dtype)))
