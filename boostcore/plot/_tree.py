"""The diagram of one tree."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._io.converters.decoded_nodes import DecodedLeaf, DecodedSplit, decode_tree
from boostcore._io.converters.model_dump import (
    describe_features,
    get_display_threshold,
    get_left_categories,
)
from boostcore.model import Model
from boostcore.plot._common import (
    GRAY,
    format_feature_name,
    format_output_name,
    format_text,
    get_model,
    prepare_axes,
)

_SPLIT_COLOR, _LEAF_COLOR, _TRUNCATED_COLOR = "#e3f0f8", "#fdf0d5", "#f0f0f0"
_MAX_DEPTH = 8
_MAX_LISTED_CATEGORIES = 2
_MAX_LISTED_LEAF_VALUES = 3
_MAX_LISTED_TERMS = 2
_MAX_FONT_POINTS = 9  # used if each column of the diagram is at least an inch wide


class _NodeBox(NamedTuple):
    """A node in the diagram. Terminal boxes are at x = 0, 1, ...; a parent is centered."""

    x: float
    depth: int
    text: str
    color: str
    children_x: tuple[float, ...] = ()


def tree(model: Any, number: int = 0, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """Draw the top of one tree.

    Rows that satisfy a node's condition go left; an asterisk means that missing values do too. The
    cover of a node is the total training weight in it. A linear leaf also lists its first slopes.

    Parameters
    ----------
    model : Model or fitted estimator
        An ensemble of boostcore's trees.
    number : int, default=0
        The index of the tree.
    max_depth : int, default=3
        The depth at which subtrees are truncated, from 0 to 8.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not 0 <= max_depth <= _MAX_DEPTH:
        raise ValueError(
            f"max_depth must be from 0 to {_MAX_DEPTH}, not {max_depth!r}. `Model.to_text` shows "
            "a full tree."
        )
    boxes = _compute_layout(get_model(model), number, max_depth)
    n_columns = sum(not box.children_x for box in boxes)
    n_rows = 1 + max(box.depth for box in boxes)
    ax = prepare_axes(ax, (max(1.3 * n_columns, 4), 1.1 * n_rows + 0.5))
    width_inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    font_size = min(_MAX_FONT_POINTS, _MAX_FONT_POINTS * width_inches / n_columns)
    for box in boxes:
        for child_x in box.children_x:
            ax.plot([box.x, child_x], [box.depth, box.depth + 1], color=GRAY, linewidth=0.8)
        style = {"boxstyle": "round", "facecolor": box.color, "edgecolor": GRAY, "linewidth": 0.6}
        ax.text(
            box.x, box.depth, box.text, ha="center", va="center", fontsize=font_size, bbox=style
        )
    ax.set(xlim=(-0.6, n_columns - 0.4), ylim=(n_rows - 0.5, -0.5))
    ax.set_title(f"Tree {number} (left if true; * or missing)")
    ax.set_axis_off()
    return ax


def _compute_layout(model: Model, tree_index: int, max_depth: int) -> list[_NodeBox]:
    """Return the boxes of the nodes down to `max_depth`, in post-order."""
    nodes, terminal_x = decode_tree(model, tree_index), count()
    features = describe_features(model)
    boxes: list[_NodeBox] = []

    def add_subtree(node_index: int, depth: int) -> float:
        node = nodes[node_index]
        if isinstance(node, DecodedLeaf):
            box = _NodeBox(next(terminal_x), depth, _format_leaf(model, node), _LEAF_COLOR)
        elif depth == max_depth:
            text = f"\N{HORIZONTAL ELLIPSIS}\ncover {node.cover:.4g}"
            box = _NodeBox(next(terminal_x), depth, text, _TRUNCATED_COLOR)
        else:
            children_x = add_subtree(node.left, depth + 1), add_subtree(node.right, depth + 1)
            text = _format_split(model, node, features[node.feature])
            box = _NodeBox(sum(children_x) / 2, depth, text, _SPLIT_COLOR, children_x)
        boxes.append(box)
        return box.x

    add_subtree(0, 0)
    return boxes


def _format_split(model: Model, split: DecodedSplit, feature: FeatureInfo) -> str:
    if (categories := get_left_categories(split, feature)) is not None:
        items = [format_text(category, 9) for category in categories[:_MAX_LISTED_CATEGORIES]]
        n_unlisted = len(categories) - len(items)
        condition = f"in {{{', '.join(items)}{f', +{n_unlisted}' if n_unlisted else ''}}}"
    elif split.threshold == np.inf:
        condition = "is present"
    else:
        threshold = get_display_threshold(split, feature)
        if isinstance(threshold, np.datetime64):
            threshold = np.datetime_as_string(threshold, "auto")
        format_spec = ".5g" if isinstance(threshold, float) else ""
        condition = f"\N{LESS-THAN OR EQUAL TO} {threshold:{format_spec}}"
    missing_marker = " *" if split.missing_left else ""
    return f"{format_feature_name(model, split.feature, 20)}\n{condition}{missing_marker}"


def _format_leaf(model: Model, leaf: DecodedLeaf) -> str:
    if model.classes is None or len(model.base) == 1:
        text = ", ".join(f"{value:.3g}" for value in leaf.values[:_MAX_LISTED_LEAF_VALUES])
    else:
        best_index = int(np.argmax(leaf.values))
        class_name = format_output_name(model, leaf.first_output + best_index)
        text = f"{class_name}: {leaf.values[best_index]:.3g}"
    for term in leaf.terms[:_MAX_LISTED_TERMS]:
        name = format_feature_name(model, term.feature, 12)
        text += f"\n{term.slope:+.2g} \N{GREEK CAPITAL LETTER DELTA}{name}"
    if (n_unlisted := len(leaf.terms) - _MAX_LISTED_TERMS) > 0:
        text += f" (+{n_unlisted})"
    return f"{text}\ncover {leaf.cover:.4g}"
