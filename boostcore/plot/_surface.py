"""The plot of a model's predictions over a grid of two features."""

from itertools import islice
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from sklearn.base import clone

from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.inputs.column_view import ColumnView
from boostcore._data.inputs.columns import DictionaryColumn, fill_masked_with_nan
from boostcore._data.inputs.targets import check_target, convert_to_floats, encode_labels
from boostcore._data.inputs.weights import check_weights
from boostcore._typing import FloatArray
from boostcore.model import Model
from boostcore.plot._common import (
    COLORS,
    add_legend,
    format_round_count,
    format_text,
    get_ensemble,
    prepare_axes,
)

_N_GRID_POINTS = 250  # per axis
_MAX_LEGEND_CLASSES = 10
# Marker areas in points squared: for a row of mean weight, and the bounds for any row.
_MEAN_MARKER_AREA, _MIN_MARKER_AREA, _MAX_MARKER_AREA = 14.0, 1.5, 400


def decision_surface(
    model: Any,
    X: Any,
    y: Any,
    n_rounds: int | None = None,
    *,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predictions of a model of two features, with the training rows on top.

    The area of a point is proportional to the row's weight. For an AdaBoost estimator, that is the
    boosting weight after `n_rounds` rounds.

    Parameters
    ----------
    model : Model or fitted estimator
        A boostcore ensemble.
    X : array or data frame of shape (n_rows, 2)
        The training rows. Both columns must be numeric.
    y : array of shape (n_rows,)
        Their targets.
    n_rounds : int, optional
        Number of boosting rounds, or of a forest's trees, to predict with. By default, all.
    sample_weight : array of shape (n_rows,), optional
        The weights that the model was trained with.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ensemble, view = get_ensemble(model), adapt_input(X)
    coordinates, y = _read_coordinates(view), check_target(y, view.n_rows)
    grid_axes = [_make_grid_axis(values) for values in coordinates]
    grid: Any = np.column_stack([values.ravel() for values in np.meshgrid(*grid_axes)])
    if view.names is not None:
        columns = dict(zip(view.names, grid.T, strict=True))
        grid = columns if isinstance(ensemble, Model) else type(X)(columns)
    raw_scores = _predict_raw_after(ensemble, grid, n_rounds)
    weights = check_weights(sample_weight, len(y))
    if hasattr(model, "sample_weight_"):
        weights = _recompute_adaboost_weights(model, X, y, weights, n_rounds)

    ax = prepare_axes(ax, (5, 4.6))
    marker_options: dict[str, Any] = {
        "s": _compute_marker_areas(weights, len(y)),
        "edgecolors": "white",
        "linewidths": 0.3,
    }
    image_options: dict[str, Any] = {
        "origin": "lower",
        "aspect": "auto",
        "interpolation": "nearest",
        "extent": [limit for axis in grid_axes for limit in (axis[0], axis[-1])],
    }
    grid_shape = (_N_GRID_POINTS, _N_GRID_POINTS, -1)
    if ensemble.classes is None:
        y = convert_to_floats(y, "The target y")
        color_range: dict[str, Any] = {"vmin": y.min(), "vmax": y.max()}
        predictions = ensemble._output_transform.to_predictions(raw_scores).reshape(grid_shape)
        image = ax.imshow(predictions.mean(axis=2), **image_options, **color_range)
        ax.figure.colorbar(image, ax=ax, label="prediction")
        ax.scatter(coordinates[0], coordinates[1], c=y, **marker_options, **color_range)
    else:
        classes, class_indices = ensemble.classes, encode_labels(y, ensemble.classes, "y")
        colors = to_rgba_array(COLORS)
        if len(classes) > len(COLORS):
            colors = colormaps["turbo"](np.linspace(0, 1, len(classes)))
        probabilities = ensemble._output_transform.to_probabilities(raw_scores).reshape(grid_shape)
        pixels = colors[probabilities.argmax(axis=2)]
        pixels[:, :, 3] = 0.1 + 0.3 * probabilities.max(axis=2)  # opacity shows the confidence
        ax.imshow(pixels, **image_options)
        ax.scatter(coordinates[0], coordinates[1], c=colors[class_indices], **marker_options)
        if len(classes) <= _MAX_LEGEND_CLASSES:
            handles = [ax.scatter([], [], s=20, color=color) for color in colors[: len(classes)]]
            add_legend(ax, handles, [format_text(label) for label in classes], loc="upper right")
    names = view.names or ["column 0", "column 1"]
    ax.set(xlabel=format_text(names[0]), ylabel=format_text(names[1]))
    ax.set_title(f"After {format_round_count(n_rounds or ensemble.n_rounds)}")
    return ax


def _read_coordinates(view: ColumnView) -> list[FloatArray]:
    """Return the two columns of X as floats."""
    columns = [view.get_column(0), view.get_column(1)] if view.n_columns == 2 else []
    numeric_columns = [
        column
        for column in columns
        if not isinstance(column, DictionaryColumn) and column.dtype.kind in "fiub"
    ]
    if len(numeric_columns) != 2:
        raise ValueError("A decision surface requires an X with two columns of numbers.")
    return [fill_masked_with_nan(column).astype(np.float64) for column in numeric_columns]


def _make_grid_axis(values: FloatArray) -> FloatArray:
    """Return equally spaced values that cover the finite `values`, with a margin."""
    finite_values = values[np.isfinite(values)]
    low, high = (finite_values.min(), finite_values.max()) if len(finite_values) else (0, 0)
    margin = 0.05 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, _N_GRID_POINTS)


def _predict_raw_after(ensemble: Any, X: Any, n_rounds: int | None) -> FloatArray:
    if n_rounds is None:
        return ensemble.predict_raw(X)
    if not 1 <= n_rounds <= ensemble.n_rounds:
        raise ValueError(f"n_rounds must be from 1 to {ensemble.n_rounds}, not {n_rounds!r}.")
    if isinstance(ensemble, Model):
        return ensemble.predict_raw(X, rounds=(0, n_rounds))
    return next(islice(ensemble.staged_raw(X), n_rounds - 1, None))


def _recompute_adaboost_weights(
    estimator: Any, X: Any, y: Any, sample_weight: FloatArray | None, n_rounds: int | None
) -> FloatArray:
    """Refit `n_rounds` rounds, since AdaBoost stores only the weights after its last round."""
    refitted = clone(estimator)
    refitted.set_params(n_estimators=n_rounds or len(estimator), early_stopping=False)
    return refitted.fit(X, y, sample_weight).sample_weight_


def _compute_marker_areas(weights: FloatArray | None, n_rows: int) -> FloatArray:
    if weights is None:
        return np.full(n_rows, _MEAN_MARKER_AREA)
    return (_MEAN_MARKER_AREA * weights / weights.mean()).clip(_MIN_MARKER_AREA, _MAX_MARKER_AREA)
