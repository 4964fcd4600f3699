"""Clone and inspect any scikit-learn estimator, and align its classes with an ensemble's."""

import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from boostcore._data.inputs.targets import encode_labels
from boostcore._training.kernels.resample import derive_child_seed
from boostcore._typing import FloatArray


def clone_with_seed(base_estimator: Any, seed: int) -> Any:
    """Return an unfitted clone in which each `random_state`, nested ones too, is from `seed`."""
    estimator = clone(base_estimator)
    names = sorted(
        name for name in estimator.get_params() if name.split("__")[-1] == "random_state"
    )
    # The top 31 of the 64 bits fit a signed 32-bit seed, which every library accepts.
    seeds = {name: derive_child_seed(seed, i) >> 33 for i, name in enumerate(names, start=1)}
    return estimator.set_params(**seeds)


def accepts_sample_weight(estimator: Any) -> bool:
    """Return whether `fit` has a parameter named `sample_weight`."""
    return has_fit_parameter(estimator, "sample_weight")


def has_fit_kwargs(estimator: Any) -> bool:
    """Return whether `fit` accepts arbitrary keywords."""
    parameters = inspect.signature(estimator.fit).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def can_receive_sample_weight(estimator: Any) -> bool:
    """Return whether `fit` accepts `sample_weight`, or forwards keywords like `GridSearchCV`.

    A `Pipeline` forwards only keywords that have the name of a step as their prefix.
    """
    forwards_keywords = has_fit_kwargs(estimator) and not isinstance(estimator, Pipeline)
    return forwards_keywords or accepts_sample_weight(estimator)


def align_probabilities(
    probabilities: Any, estimator_classes: NDArray[Any], classes: NDArray[Any]
) -> FloatArray:
    """Return a column for each of `classes`, with zeros for those not in `estimator_classes`."""
    aligned = np.zeros((len(probabilities), len(classes)))
    columns = encode_labels(np.asarray(estimator_classes), classes, "A base estimator's classes_")
    aligned[:, columns] = probabilities
    return aligned


def is_frozen(estimator: Any) -> bool:
    """Return whether `estimator` takes its classes from a `FrozenEstimator`, not from its `fit`."""
    if isinstance(estimator, Pipeline):
        return is_frozen(estimator.steps[-1][1])
    return isinstance(estimator, FrozenEstimator) or (
        hasattr(estimator, "estimator") and is_frozen(estimator.estimator)
    )


def get_estimator_labels(estimator: Any, classes: NDArray[Any], *, is_prefit: bool) -> NDArray[Any]:
    """Return the label that a fitted estimator uses for each of the ensemble's `classes`.

    Voting and stacking fit their estimators on class indices. A prefit estimator uses the original
    labels, unless its classes can only be indices.
    """
    class_indices = np.arange(len(classes))
    estimator_classes = set(np.asarray(estimator.classes_).tolist())
    if is_prefit and estimator_classes <= set(classes.tolist()):
        return classes
    return class_indices if estimator_classes <= set(class_indices) else classes
