"""Convert `class_weight` dicts from labels to class indices.

Voting and stacking fit their estimators on class indices, as scikit-learn does and XGBoost
requires, but users write `class_weight` with the labels of y.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator


def clone_with_class_indices(estimator: Any, classes: NDArray[Any] | None) -> Any:
    """Return a clone of `estimator` in which each `class_weight` has index keys.

    That includes those of nested estimators, and the candidates of a parameter search.
    """
    return clone(estimator if classes is None else _encode_param("", estimator, classes.tolist()))


def _encode_param(name: object, value: Any, labels: list[Any]) -> Any:
    """Return `value` itself if it holds no class weights, and otherwise a converted copy."""
    if isinstance(value, dict):
        if isinstance(name, str) and name.rpartition("__")[2] == "class_weight":
            return _encode_class_weight(value, labels)
        updates = _encode_params(value, labels)
        return value | updates if updates else value
    is_object_array = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    if isinstance(value, list | tuple) or is_object_array:
        items = [_encode_param(name, item, labels) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return tuple(items) if isinstance(value, tuple) else items
    if hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        updates = _encode_params(value.get_params(deep=False), labels)
        return clone(value).set_params(**updates) if updates else value
    return value


def _encode_params(params: dict[Any, Any], labels: list[Any]) -> dict[Any, Any]:
    """Return the converted values of those `params` that hold class weights."""
    encoded = {name: _encode_param(name, value, labels) for name, value in params.items()}
    return {name: value for name, value in encoded.items() if value is not params[name]}


def _encode_class_weight(class_weight: dict[Any, Any], labels: list[Any]) -> dict[Any, Any]:
    """Convert a dict whose keys are a subset or a superset of `labels`.

    Other keys may already be the class indices that scikit-learn requires. The result names every
    class, so that it remains valid for a fold that lacks one.
    """
    if not (class_weight.keys() <= set(labels) or class_weight.keys() >= set(labels)):
        return class_weight
    return {index: class_weight.get(label, 1.0) for index, label in enumerate(labels)}
