"""One figure with a model's metrics and all plots that apply to it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from boostcore._data.inputs.targets import check_target, encode_labels
from boostcore._training.evaluation import evaluate_predictions, get_validation_metrics
from boostcore._typing import FloatArray
from boostcore.model import Model
from boostcore.plot._common import COLORS, GRAY, format_text, get_model, prepare_axes
from boostcore.plot._features import importances, shap_summary
from boostcore.plot._training_curves import adaboost_errors, is_adaboost, learning_curves, margins
from boostcore.plot._tree import tree

# Draws one subplot on the axes that it receives as the keyword argument `ax`.
type _DrawFunction = Callable[..., object]

_MAX_SCATTER_POINTS = 3000
# A confusion matrix is drawn up to the first number of classes, with text up to the second.
_MAX_CONFUSION_CLASSES, _MAX_LABELED_CLASSES = 200, 12
# TreeSHAP visits every node for every row, so large models get fewer rows, within these bounds.
_MAX_SHAP_NODE_VISITS = 3e9
_MIN_SHAP_ROWS, _MAX_SHAP_ROWS = 100, 1000


def report(
    model: Any, X: Any = None, y: Any = None, *, offset: Any = None, title: str | None = None
) -> Figure:
    """Create a figure with the metrics, and with every plot that applies to the model and data.

    Parameters
    ----------
    model : Model or fitted estimator
        An ensemble of boostcore's trees.
    X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features), optional
        Rows for the SHAP values and, with `y`, for the test metrics.
    y : array of shape (n_rows,), optional
        The true targets of `X`.
    offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
        The offset of `X`. With `y`, an estimator that was fitted with an offset requires it.
    title : str, optional
        The first line of the heading.

    Returns
    -------
    matplotlib.figure.Figure
        It is not registered with pyplot; call its `savefig`.
    """
    if y is not None and hasattr(model, "_check_score_offset"):
        model._check_score_offset(offset)
    model = get_model(model)
    heading = [format_text(title, 80)] if title else []
    heading.append(_describe_model(model))
    heading += _format_metrics("Held out in training", get_validation_metrics(model))

    subplots: list[_DrawFunction] = []
    if is_adaboost(model) and model.classes is not None:
        if X is None or y is None:
            subplots.append(partial(adaboost_errors, model))
        else:
            subplots += [partial(adaboost_errors, model, X, y), partial(margins, model, X, y)]
    elif model.history:
        subplots.append(partial(learning_curves, model))
    # The scores of a ranker, or several outputs, cannot be compared with one target.
    is_single_regressor = len(model.base) == 1 and "train_ndcg" not in model.history
    if X is not None and y is not None and (model.classes is not None or is_single_regressor):
        predict = model.predict if model.classes is None else model.predict_proba
        predictions = predict(X, offset=offset)
        y = check_target(y, len(predictions))
        metrics = evaluate_predictions(model.classes, predictions, y)
        heading += _format_metrics(f"The {len(y):,} rows of X", metrics)
        if model.classes is None:
            subplots.append(partial(_draw_actual_vs_predicted, predictions, y))
        elif len(model.classes) <= _MAX_CONFUSION_CLASSES:
            subplots.append(partial(_draw_confusion_matrix, model.classes, predictions, y))
    subplots.append(partial(importances, model))
    if X is not None and model.combining != "median":
        n_rows = _MAX_SHAP_NODE_VISITS / max(len(model.trees.nodes), 1)
        max_rows = int(min(max(n_rows, _MIN_SHAP_ROWS), _MAX_SHAP_ROWS))
        subplots.append(partial(shap_summary, model, X, max_rows=max_rows))
    if len(model.trees):
        subplots.append(partial(tree, model))

    figure = _draw_subplots(subplots)
    figure.suptitle("\n".join(heading), linespacing=1.5)
    return figure


def _describe_model(model: Model) -> str:
    unit = "trees" if model.combining == "mean" else "rounds"
    target = "" if model.target_name is None else f", predicting {format_text(model.target_name)}"
    return f"{model.n_rounds:,} {unit} on {len(model.schema.features):,} features{target}"


def _format_metrics(label: str, metrics: dict[str, float]) -> list[str]:
    """Return one line of the heading, or none if there are no metrics."""
    values = ",  ".join(f"{format_text(name)} {value:.4g}" for name, value in metrics.items())
    return [f"{label}:  {values}"] if metrics else []


def _draw_subplots(subplots: list[_DrawFunction]) -> Figure:
    """Draw the subplots in two columns. An unpaired last one spans both."""
    n_grid_rows = math.ceil(len(subplots) / 2)
    figure = Figure((13, 1.1 + 4 * n_grid_rows), layout="constrained")
    grid = figure.add_gridspec(n_grid_rows, 2)
    for index, draw_subplot in enumerate(subplots):
        row, column = divmod(index, 2)
        is_unpaired = index == len(subplots) - 1 and column == 0
        draw_subplot(ax=figure.add_subplot(grid[row, slice(None) if is_unpaired else column]))
    return figure


def _draw_confusion_matrix(
    classes: NDArray[Any], probabilities: FloatArray, y: NDArray[Any], *, ax: Axes
) -> None:
    n_classes = len(classes)
    actual, predicted = encode_labels(y, classes, "y").astype(np.intp), probabilities.argmax(axis=1)
    flat_indices = actual * n_classes + predicted
    counts = np.bincount(flat_indices, minlength=n_classes**2).reshape(n_classes, n_classes)
    ax.imshow(counts, cmap="Blues", aspect="auto", vmin=0)
    if n_classes <= _MAX_LABELED_CLASSES:
        names = [format_text(label, 14) for label in classes]
        rotation = 45 if n_classes > 4 else 0
        ax.set_xticks(range(n_classes), names, rotation=rotation, fontsize="small")
        ax.set_yticks(range(n_classes), names, fontsize="small")
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if count > counts.max() / 2 else "black"
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=color, size="small")
    ax.set(xlabel="predicted", ylabel="actual", title="Confusion matrix")


def _draw_actual_vs_predicted(predictions: FloatArray, y: NDArray[Any], *, ax: Axes) -> None:
    rows = slice(None, None, len(y) // _MAX_SCATTER_POINTS + 1)
    prepare_axes(ax)
    ax.scatter(predictions[rows], y[rows], s=6, color=COLORS[0], alpha=0.4, rasterized=True)
    ax.axline((float(predictions[0]), float(predictions[0])), slope=1, color=GRAY, linewidth=0.8)
    ax.set(xlabel="predicted", ylabel="actual", title="Predictions")
