"""What all plots share: access to the model, axes, colors, and the formatting of users' text."""

from typing import Any

from matplotlib.axes import Axes

from boostcore.model import Model

# The Okabe-Ito palette, which is distinguishable with color blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#f0e442")
GRAY = "#777777"


def get_ensemble(model_or_estimator: Any) -> Any:
    """Return the `Model` or, if the base estimators are not boostcore's trees, their predictor."""
    if isinstance(model_or_estimator, Model):
        return model_or_estimator
    if not hasattr(type(model_or_estimator), "_fitted_ensemble"):
        raise TypeError(
            f"Expected a Model or a boostcore ensemble, not a {type(model_or_estimator).__name__}."
        )
    return model_or_estimator._fitted_ensemble


def get_model(model_or_estimator: Any) -> Model:
    """Return the `Model`. Raise TypeError for an ensemble of other estimators."""
    ensemble = get_ensemble(model_or_estimator)
    if not isinstance(ensemble, Model):
        raise TypeError("This plot requires an ensemble of boostcore's trees.")
    return ensemble


def prepare_axes(ax: Axes | None, figure_size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """Style `ax`, or the axes of a new figure if it is None. `figure_size` is in inches."""
    if ax is None:
        # Imported on demand: pyplot selects a GUI backend, which existing axes do not need.
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=figure_size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def format_text(value: Any, max_length: int = 32) -> str:
    """Return a name or label as one truncated line that Matplotlib does not parse as mathtext."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    if len(text) > max_length:
        text = f"{text[: max_length - 1]}\N{HORIZONTAL ELLIPSIS}"
    return text.replace("$", r"\$")


def format_feature_name(model: Model, feature_index: int, max_length: int = 32) -> str:
    """Return the feature's name or expression, or "column <index>" for a column without a name."""
    name = model.tree_schema.features[feature_index].name
    has_name = model.schema.has_names or feature_index >= len(model.schema.features)
    return format_text(name if has_name else f"column {name}", max_length)


def format_output_name(model: Model, output: int) -> str:
    """Return the class that an output scores, or "output <index>" for regression."""
    if model.classes is None:
        return f"output {output}"
    is_binary_score = len(model.base) < len(model.classes)  # one output, for the second class
    return format_text(model.classes[1 if is_binary_score else output])


def format_round_count(n_rounds: int) -> str:
    """Return "1 round", "2 rounds" and so on."""
    return f"{n_rounds} rounds" if n_rounds > 1 else f"{n_rounds} round"


def add_legend(ax: Axes, handles: list[Any], labels: list[str], **options: Any) -> None:
    """Add a legend that also shows the labels with a leading underscore, which Matplotlib omits."""
    legend = ax.legend(handles, ["label"] * len(handles), fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
