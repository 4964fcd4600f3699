"""Plots of a boosted model's progress by round."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from boostcore._data.inputs.targets import check_target, encode_labels
from boostcore._loss.metrics import compute_margins
from boostcore._typing import FloatArray
from boostcore.plot._common import (
    COLORS,
    GRAY,
    add_legend,
    format_round_count,
    format_text,
    get_ensemble,
    prepare_axes,
)

# Metrics whose names end with the name of another metric, and must not be drawn with it.
_COMPOUND_METRICS = frozenset({"weighted_error", "capped_loss", "balanced_loss", "calibrated_loss"})
# A curve with fewer points than this gets markers.
_MIN_POINTS_WITHOUT_MARKERS = 10
# The distribution of the margins is drawn with at most this many steps.
_MAX_MARGIN_QUANTILES = 2000


def learning_curves(model: Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a metric by round for the training and validation sets, and mark the best round.

    Parameters
    ----------
    model : Model or fitted estimator
        A boosted model with a history.
    metric : str, optional
        The suffix of the keys of `history_` to draw. By default "loss", or "error" for AdaBoost.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ensemble = get_ensemble(model)
    history = getattr(ensemble, "history", {})
    if not history:
        raise ValueError("Only a boosted model that boostcore trained has a history to draw.")
    metric = metric or ("error" if is_adaboost(ensemble) else "loss")
    excluded_suffixes = tuple(_COMPOUND_METRICS - {metric})
    curves = {
        name.removesuffix(f"_{metric}"): values
        for name, values in history.items()
        if name.endswith(f"_{metric}") and not name.endswith(excluded_suffixes)
    }
    if not curves:
        raise ValueError(f"The model's history has no {metric!r}. Its keys are {list(history)}.")
    ax = prepare_axes(ax)
    handles, labels = _draw_curves(ax, curves), [format_text(name) for name in curves]
    n_rounds = ensemble.n_rounds
    if n_rounds < max(map(len, curves.values())):
        handles.append(ax.axvline(n_rounds, color=GRAY, linestyle="--", linewidth=1))
        labels.append(f"best round: {n_rounds}")
    elif curves.keys() - {"train"}:
        handles.append(ax.axvline(n_rounds, color=GRAY, linestyle=":", linewidth=1))
        labels.append(f"last round: {n_rounds}")
    ax.set(ylabel=format_text(metric), title="Learning curves")
    add_legend(ax, handles, labels)
    return ax


def adaboost_errors(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw AdaBoost's training error, its upper bound, and each weak learner's weighted error.

    Parameters
    ----------
    model : Model or fitted estimator
        An AdaBoost classifier.
    X, y : optional
        Test rows and their labels, whose error is drawn too. Without them, the validation error
        is drawn if the fit had a validation set.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ensemble = _get_adaboost_classifier(model)
    history, classes = ensemble.history, ensemble.classes
    curves = {"training error": history["train_error"]}
    if X is not None:
        if y is None:
            raise ValueError("adaboost_errors requires y, the labels of X, for the test error.")
        predictions = map(ensemble._output_transform.to_predictions, ensemble.staged_raw(X))
        y_true = classes[encode_labels(check_target(y, len(y)), classes, "y")]
        curves["test error"] = np.array([np.mean(y_pred != y_true) for y_pred in predictions])
    elif "validation_error" in history:
        curves["validation error"] = history["validation_error"]
    ax = prepare_axes(ax)
    rounds = np.arange(1, len(history["bound"]) + 1)
    handles = [
        *_draw_curves(ax, curves),
        *ax.plot(rounds, history["weighted_error"], ".", color=COLORS[2], markersize=3),
        *ax.plot(rounds, history["bound"].clip(max=1), "--", color=GRAY),
    ]
    ax.set(ylabel="error", ylim=(-0.02, 1.02), title="AdaBoost's errors")
    add_legend(ax, handles, [*curves, "learner's weighted error", "bound on the training error"])
    return ax


def margins(
    model: Any, X: Any, y: Any, rounds: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the cumulative distribution of AdaBoost's margins after several numbers of rounds.

    A row's margin is the score of its true class minus the highest other score, divided by the
    total weight of the weak learners. It is in [-1, 1], and positive if the prediction is correct.

    Parameters
    ----------
    model : Model or fitted estimator
        An AdaBoost classifier.
    X, y
        The rows and their labels.
    rounds : sequence of int, optional
        The numbers of rounds. By default 5%, 20% and 100% of the model's rounds.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ensemble = _get_adaboost_classifier(model)
    max_rounds = ensemble.n_rounds
    if rounds is None:
        round_counts = sorted({max(max_rounds // divisor, 1) for divisor in (20, 5, 1)})
    else:
        round_counts = sorted(set(rounds))
    if not round_counts or not 1 <= round_counts[0] <= round_counts[-1] <= max_rounds:
        raise ValueError(f"rounds must be from 1 to {max_rounds}, not {rounds!r}.")
    ax, total_estimator_weights = prepare_axes(ax), ensemble.history["alpha"].cumsum()
    colors = iter(colormaps["viridis"](np.linspace(0.8, 0, len(round_counts))))
    for n_rounds, scores in enumerate(islice(ensemble.staged_raw(X), round_counts[-1]), 1):
        if n_rounds not in round_counts:
            continue
        class_indices = encode_labels(check_target(y, len(scores)), ensemble.classes, "y")
        row_margins = compute_margins(scores, class_indices, total_estimator_weights[n_rounds - 1])
        fractions = np.linspace(0, 1, min(len(class_indices), _MAX_MARGIN_QUANTILES) + 1)
        quantiles = np.quantile(row_margins, fractions, method="lower")
        ax.step(
            [-1, *quantiles, 1],
            [0, *fractions, 1],
            where="post",
            color=next(colors),
            label=format_round_count(n_rounds),
        )
    ax.axvline(0, color=GRAY, linewidth=0.8)
    ax.set(
        xlabel="margin", ylabel="cumulative fraction of rows", xlim=(-1.02, 1.02), title="Margins"
    )
    ax.legend(fontsize="small")
    return ax


def is_adaboost(ensemble: Any) -> bool:
    """Return whether the history has AdaBoost's estimator weights ("alpha")."""
    return "alpha" in getattr(ensemble, "history", ())


def _get_adaboost_classifier(model_or_estimator: Any) -> Any:
    ensemble = get_ensemble(model_or_estimator)
    if not is_adaboost(ensemble) or ensemble.classes is None:
        raise TypeError("This plot requires an AdaBoost classifier.")
    return ensemble


def _draw_curves(ax: Axes, curves: dict[str, FloatArray]) -> list[Any]:
    """Draw each array against the round number, skipping NaN, and return the lines."""
    ax.set_xlabel("round")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    lines = []
    for values, color in zip(curves.values(), cycle(COLORS)):
        indices = np.flatnonzero(~np.isnan(values))
        marker = "." if len(indices) < _MIN_POINTS_WITHOUT_MARKERS else ""
        lines += ax.plot(indices + 1, values[indices], color=color, marker=marker)
    return lines
