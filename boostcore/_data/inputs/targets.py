"""Validate y and `offset`, find the classes, and encode class labels as indices.

A `name` parameter is the name of the validated argument, for error messages. scikit-learn's
estimator checks match phrases of several messages, such as "Unknown label type".
"""

import warnings
from collections.abc import Hashable, Sequence
from enum import Enum
from numbers import Integral, Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.columns import MAX_EXACT_INTEGER, is_missing
from boostcore._data.limits import MAX_ABS_TARGET, MAX_CLASSES
from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._distributed.statistics import compute_min_max
from boostcore._thresholds.model import CONTINUOUS_TARGET_MIN_CLASSES
from boostcore._typing import FloatArray


def convert_to_array(values: Any, name: str) -> NDArray[Any]:
    """Convert `values` to a dense, unmasked array, without rounding large integers."""
    if hasattr(values, "tocsr"):
        raise TypeError(f"{name} is sparse. Pass a dense array.")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} contains missing (masked) values.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    # NumPy converts a list of integers to float64 if neither int64 nor uint64 can hold them all.
    if (
        isinstance(values, list | tuple)
        and array.dtype == float
        and (array >= MAX_EXACT_INTEGER).any()
        and all(isinstance(value, Integral) for value in values)
    ):
        return np.array(list(map(int, values)), object)
    return array


def convert_to_floats(values: NDArray[Any], name: str) -> FloatArray:
    """Convert `values` to float64. Raise ValueError unless all are finite real numbers."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex.")
    if values.dtype.kind == "O":
        _check_no_missing(values.ravel(), name)
    elif values.dtype.kind not in "fiub":
        raise ValueError(f"{name} must contain numbers, not values of type {values.dtype}.")
    try:
        floats = values.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must contain numbers: {error}") from None
    if not np.isfinite(floats).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return floats


def _check_no_missing(objects: NDArray[Any], name: str) -> None:
    if any(is_missing(value) for value in objects.tolist()):
        raise ValueError(f"{name} contains missing values (None or NaN).")


def concatenate_batches(arrays: Sequence[NDArray[Any]], name: str) -> NDArray[Any]:
    """Concatenate the rows of `arrays`. Mixed dtypes become object, so numbers stay numbers."""
    arrays = [array for array in arrays if len(array)] or arrays[:1]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ValueError(f"{name} has a different number of columns in some batches.")
    dtype_kinds = {array.dtype.kind for array in arrays}
    is_promotable = len(dtype_kinds) == 1 or dtype_kinds <= set("fiub")
    return np.concatenate(arrays, dtype=None if is_promotable else object)


def get_target_name(y: Any) -> Hashable | None:
    """Return the name of a series or a one-column frame, a tuple of several names, or None."""
    names = getattr(y, "column_names", None) or getattr(y, "columns", None)
    if names is not None:
        return names[0] if len(names) == 1 else tuple(names)
    name = getattr(y, "name", None)
    return None if isinstance(name, str) and not name else name  # polars uses "" for no name


def check_same_target_names(first_name: Hashable | None, batch_name: Hashable | None) -> None:
    """Require equal target names in all batches, because targets are matched by index."""
    if isinstance(first_name, tuple) and isinstance(batch_name, tuple) and first_name != batch_name:
        raise ValueError(
            f"y has the columns {first_name} in one batch, but {batch_name} in another."
        )


def check_target_order(train_names: Hashable | None, validation_names: Hashable | None) -> None:
    """Reject a y_val that has a column of y at another index. Unrelated names are allowed."""
    if not (isinstance(train_names, tuple) and isinstance(validation_names, tuple)):
        return
    for train_name, validation_name in zip(train_names, validation_names, strict=False):
        if validation_name != train_name and validation_name in train_names:
            raise ValueError(
                f"y_val has the columns {validation_names}, but y has {train_names}. Reorder them."
            )


def check_target(
    y: Any, n_rows: int, name: str = "y", allow_multi_output: bool = False
) -> NDArray[Any]:
    """Return y with shape (n_rows,) or, if `allow_multi_output`, with shape (n_rows, n_targets).

    A single column is always flattened.
    """
    if y is None:
        raise ValueError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    values = convert_to_array(y, f"The target {name}")
    if values.dtype.kind in "US" and not isinstance(y, np.ndarray):
        # In a list with strings, NumPy converts NaN to the label "nan", and 1 to "1".
        objects = np.array(y, dtype=object).ravel()
        _check_no_missing(objects, name)
        if not all(issubclass(value_type, str | bytes) for value_type in set(map(type, objects))):
            raise ValueError(f"Unknown label type: {name} mixes text with other values.")
    if allow_multi_output and values.ndim == 2 and len(values) == n_rows and values.shape[1]:
        if values.shape[1] > MAX_CLASSES:
            raise ValueError(
                f"{name} has {values.shape[1]:,} targets; the limit is {MAX_CLASSES:,}."
            )
        return values if values.shape[1] > 1 else values[:, 0]
    if values.shape == (n_rows, 1):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise ValueError(
            f"The target {name} has shape {values.shape}, but should be a 1d array with a value "
            f"for each of the {n_rows} rows."
        )
    return values


def check_offset(offset: Any, shape: tuple[int, int], name: str = "offset") -> FloatArray:
    """Return `offset` with `shape`, which is (n_rows, n_outputs). A 1-D offset is broadcast."""
    values = convert_to_floats(convert_to_array(offset, name), name)
    if values.shape not in (shape, shape[:1]):
        expected = f"{shape[:1]}" if shape[1] == 1 else f"{shape[:1]} or {shape}"
        raise ValueError(f"{name} has shape {values.shape}, expected {expected}.")
    return np.broadcast_to(values if values.ndim == 2 else values[:, None], shape)


def check_target_range(targets: FloatArray, context: DistributedContext) -> None:
    """Reject regression targets whose squared errors would overflow or underflow float64."""
    minimum, maximum = map(float, compute_min_max(targets, context))
    if max(-minimum, maximum) > MAX_ABS_TARGET or 0 < maximum - minimum < 1 / MAX_ABS_TARGET:
        raise ValueError(
            f"The target y ranges from {minimum:.3g} to {maximum:.3g}, so its squared error cannot "
            f"be represented. Rescale it to magnitudes between {1 / MAX_ABS_TARGET:g} and "
            f"{MAX_ABS_TARGET:g}."
        )


def find_classes(
    labels: NDArray[Any],
    allow_single_class: bool = False,
    context: DistributedContext = LOCAL_CONTEXT,
) -> NDArray[Any]:
    """Return the sorted distinct labels of all workers.

    Raises
    ------
    ValueError
        If the labels are missing, of mixed types or continuous, or if there are too few or too many
        classes.
    """
    classes = _sort_distinct_labels(labels)
    n_rows = context.allreduce_count(len(labels))
    # One label beyond the limit from each worker is enough to detect that it is exceeded.
    classes = context.allreduce_object(classes, _union_classes, max_length=MAX_CLASSES + 1)
    if classes.dtype.kind in "fc" or (classes.dtype.kind == "O" and isinstance(classes[0], Real)):
        floats = convert_to_floats(classes, "The target y")
        if (floats != np.rint(floats)).any():
            raise ValueError("Unknown label type: the target y is continuous. Use a regressor.")
    elif classes.dtype.kind in "mM" and np.isnat(classes[-1]):  # NaT sorts last
        raise ValueError("The target y contains missing values (NaT).")
    if len(classes) < 2 and not allow_single_class:
        raise ValueError(
            f"The target y has only one class, {classes[0]!r}; at least two are required."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"The target y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}."
        )
    is_numeric = classes.dtype.kind in "fiu" or isinstance(classes[0], Number)
    if is_numeric and len(classes) > max(CONTINUOUS_TARGET_MIN_CLASSES, n_rows / 2):
        raise ValueError(
            f"The target y has {len(classes):,} classes in {n_rows:,} rows, so it looks "
            "continuous. Use a regressor or, if they are classes, convert them to strings."
        )
    return classes


def _sort_distinct_labels(labels: NDArray[Any]) -> NDArray[Any]:
    try:
        if labels.dtype.kind != "O":
            return np.unique(labels)
        distinct_labels = np.fromiter(set(labels.tolist()), object)
        _check_no_missing(distinct_labels, "The target y")
        if len(set(map(type, distinct_labels))) == 1 and isinstance(distinct_labels[0], Enum):
            return distinct_labels[np.argsort([label.value for label in distinct_labels])]
        return np.sort(distinct_labels)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: y mixes labels of several types ({error})."
        ) from None


def _union_classes(classes_by_worker: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return _sort_distinct_labels(concatenate_batches(classes_by_worker, "y"))


def encode_labels(labels: NDArray[Any], classes: NDArray[Any], name: str) -> NDArray[np.uint16]:
    """Return the index of each label in the sorted `classes`. Raise ValueError if one is absent."""
    if labels.dtype.kind == classes.dtype.kind != "O":
        codes = np.searchsorted(classes[:-1], labels)  # omitting the last keeps indices in range
        is_class = classes[codes] == labels
    else:
        code_by_label = {label: code for code, label in enumerate(classes.tolist())}
        codes = np.array([code_by_label.get(label, -1) for label in labels.tolist()], np.int32)
        is_class = codes >= 0
    if not is_class.all():
        raise ValueError(
            f"{name} contains the label {labels[~is_class][0]!r}, which is not a training class."
        )
    return codes.astype(np.uint16)
