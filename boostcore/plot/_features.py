"""Plots of the effect of each feature: importances and SHAP values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.raw_input import RawInput
from boostcore._typing import FloatArray
from boostcore.model import Model
from boostcore.plot._common import (
    COLORS,
    GRAY,
    format_feature_name,
    format_output_name,
    get_model,
    prepare_axes,
)

# Limits the SHAP values (rows * features * outputs) to 256 MiB.
_MAX_SHAP_VALUES = 2**25
# The density of points along the x axis is estimated with this many bins.
_N_DENSITY_BINS = 80
# The largest vertical displacement of a point; features are 1 apart.
_MAX_JITTER = 0.4
# The RGBA color of categories and missing values.
_UNRANKED_COLOR = (0.45, 0.45, 0.45, 1)


def importances(model: Any, kind: str = "gain", *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw a bar chart of the feature importances.

    Parameters
    ----------
    model : Model or fitted estimator
        An ensemble of boostcore's trees.
    kind : "gain" or "splits", default="gain"
        Whether to draw each feature's fraction of the total gain, or of all splits.
    top : int, default=15
        Maximum number of features.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if kind not in ("gain", "splits"):
        raise ValueError(f"kind must be 'gain' or 'splits', not {kind!r}.")
    model = get_model(model)
    fractions, ax = model.importances(kind), prepare_axes(ax)
    top_features = _label_top_features(ax, model, fractions, top)
    ax.barh(range(len(top_features)), fractions[top_features], color=COLORS[0])
    ax.set(xlabel=f"fraction of the {kind}", title="Importances")
    return ax


def shap_summary(
    model: Any,
    X: Any,
    *,
    output: int | None = None,
    top: int = 15,
    max_rows: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a beeswarm plot: one point per row and feature, at its SHAP value.

    The color shows the rank of the feature's value. Categories and missing values are gray.

    Parameters
    ----------
    model : Model or fitted estimator
        An ensemble of boostcore's trees.
    X : array, sparse matrix, data frame or Dataset of shape (n_rows, n_features)
        The rows to explain.
    output : int, optional
        The index of the output or class, if there are several. By default, the one with the
        largest absolute SHAP values.
    top : int, default=15
        Maximum number of features, selected by their mean absolute SHAP value.
    max_rows : int, default=1000
        Maximum number of rows. A larger `X` is sampled.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model, rng = get_model(model), np.random.default_rng(0)
    n_outputs = len(model.base)
    if output is not None and not 0 <= output < n_outputs:
        raise ValueError(f"output must be from 0 to {n_outputs - 1}, not {output!r}.")
    n_values_per_row = len(model.schema.features) * n_outputs
    X = _sample_rows(X, min(max_rows, _MAX_SHAP_VALUES // n_values_per_row + 1), rng)
    values_by_output = np.atleast_3d(model.shap_values(X))
    if output is None:
        output = int(abs(values_by_output).sum(axis=(0, 1)).argmax())
    values, ax = values_by_output[:, :, output], prepare_axes(ax, (7, 5))

    color_scale = ScalarMappable(Normalize(0, 1), "coolwarm")
    ax.axvline(0, color=GRAY, linewidth=0.8, zorder=0)
    for y, index in enumerate(_label_top_features(ax, model, abs(values).mean(axis=0), top)):
        ranks = _compute_value_ranks(model, X, index)
        colors = np.where(np.isnan(ranks)[:, None], _UNRANKED_COLOR, color_scale.to_rgba(ranks))
        jitter = _compute_jitter(values[:, index], float(np.ptp(values)), rng)
        ax.scatter(values[:, index], y + jitter, s=8, c=colors, linewidths=0, rasterized=True)
    if model.classes is not None or n_outputs > 1:
        ax.set_xlabel(f"SHAP value, toward {format_output_name(model, output)}")
    else:
        ax.set_xlabel("SHAP value")
    ax.set_title("SHAP values")
    colorbar = ax.figure.colorbar(color_scale, cax=ax.inset_axes((1.02, 0.1, 0.02, 0.8)))
    colorbar.set_ticks([0, 1], labels=["low", "high"], fontsize="small")
    colorbar.set_label("feature's value", fontsize="small", labelpad=-14)
    return ax


def _label_top_features(ax: Axes, model: Model, scores: FloatArray, top: int) -> list[int]:
    """Return the `top` features by descending score, and label y = 0, 1, ... with their names."""
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top!r}.")
    features = np.argsort(-scores, kind="stable")[:top].tolist()
    names = [format_feature_name(model, index) for index in features]
    ax.set_yticks(range(len(features)), names, fontsize="small")
    ax.set_ylim(len(features) - 0.4, -0.6)  # inverted, so that the first feature is at the top
    return features


def _sample_rows(X: Any, max_rows: int, rng: np.random.Generator) -> Any:
    """Return at most `max_rows` random rows of X, in their original order."""

    def sample_indices(n_rows: int) -> Any:
        return np.sort(rng.choice(n_rows, min(n_rows, max_rows), replace=False))

    if isinstance(X, BaseDataset):
        return X[sample_indices(len(X))]
    raw_input = RawInput.from_input(X)
    return raw_input.take_rows(sample_indices(raw_input.n_rows)).data


def _compute_value_ranks(model: Model, X: Any, feature_index: int) -> FloatArray:
    """Return each row's rank among the feature's distinct values, in [0, 1]; NaN if it has none."""
    schema = model.schema
    feature = schema.features[feature_index]
    if feature.is_categorical or feature.is_category_code:
        return np.full(X.shape[0] if hasattr(X, "shape") else len(X), np.nan)
    if isinstance(X, BaseDataset):
        # Bins have the order of the values, and bin 0 is missing. A sparse column has no array.
        bins = X._to_binned_matrix().bins[feature_index]
        values = np.full(len(X), np.nan) if bins is None else np.where(bins, bins, np.nan)
    else:
        view = adapt_input(X, implicit_value=schema.implicit_value)
        column = view.get_column(schema.locate_features(view)[feature_index])
        codes, lookup = feature.encode_column(column)
        values = np.asarray(codes if lookup is None else lookup[codes], np.float64)
    distinct_values = np.unique(values[~np.isnan(values)])
    ranks = distinct_values.searchsorted(values) / max(len(distinct_values) - 1, 1)
    return np.where(np.isnan(values), np.nan, ranks)


def _compute_jitter(values: FloatArray, axis_width: float, rng: np.random.Generator) -> FloatArray:
    """Return random vertical offsets, which are larger where the points are denser."""
    bins = np.rint((values - values.min()) / (axis_width / _N_DENSITY_BINS or 1)).astype(np.intp)
    counts = np.bincount(bins)
    amplitudes = np.sqrt((counts[bins] - 1) / counts.max())
    return rng.uniform(-_MAX_JITTER, _MAX_JITTER, len(values)) * amplitudes
