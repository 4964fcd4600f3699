"""Helpers that compare predictions with those of LightGBM, XGBoost and ONNX Runtime."""

import numpy as np
import onnx
import pytest


def predict_like_booster(model, features):
    """Return what `Booster.predict` returns: values, or probabilities (1-D for two classes)."""
    if model.classes is None:
        return model.predict(features)
    probabilities = model.predict_proba(features)
    return probabilities[:, 1] if len(model.classes) == 2 else probabilities


def run_onnx(path, X):
    """Validate the ONNX file `path`, and return its outputs for X.

    Skip the rest of the test if ONNX Runtime, which has no Python 3.15 build, is not installed.
    """
    onnx.checker.check_model(path, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(path)
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    feeds = {}
    for entry in session.get_inputs():
        is_text = entry.type == "tensor(string)"
        column = X[entry.name].astype(object).fillna("") if is_text else X[entry.name].astype(float)
        feeds[entry.name] = column.to_numpy()[:, None]
    return session.run(None, feeds)
