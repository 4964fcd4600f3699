"""Add boosting rounds to an *initial model*: that of a warm start, a checkpoint or `init_model`.

The initial model can be any ensemble whose raw scores are a sum or a mean of its trees. It is first
converted to a sum under the link of the new loss; the new trees are then appended to it.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostcore._loss.losses import Loss
from boostcore._model.tree_arrays import TreeArrays
from boostcore._model.tree_merging import concatenate_trees, interleave_rounds, make_zero_trees
from boostcore._training.training_loop import Metrics
from boostcore.model import Model


class _ScoreScale(NamedTuple):
    """What the raw scores under a link represent: `factor * raw score` is a `quantity`."""

    quantity: str
    factor: int


# Raw scores can be converted between two links if they have the same quantity.
_SCORE_SCALES = {
    "identity": _ScoreScale("values", 1),
    "sorted": _ScoreScale("values", 1),
    "log": _ScoreScale("logarithms", 1),
    "logit": _ScoreScale("log-odds", 1),
    "softmax": _ScoreScale("log-odds", 1),
    "half_logit": _ScoreScale("log-odds", 2),
    "half_softmax": _ScoreScale("log-odds", 2),
    "shares": _ScoreScale("class probabilities", 1),
}


def check_init_model(init_model: Any) -> Model | None:
    """Return the `Model` of the argument `init_model`, if trees can be added to it."""
    model = getattr(init_model, "model_", init_model)
    if model is None:
        return None
    if not isinstance(model, Model):
        raise TypeError(
            f"init_model must be a Model or a fitted estimator with one, not {init_model!r}."
        )
    if model.combining == "median":
        raise ValueError("init_model predicts a weighted median, to which trees cannot be added.")
    if any(feature.is_category_code for feature in model.schema.features):
        raise ValueError("init_model was imported with categories, so trees cannot be added to it.")
    if model.derived_features:
        raise ValueError("init_model has derived features, so trees cannot be added to it.")
    return model


def check_initial_classes(model: Model, classes: NDArray[Any] | None) -> None:
    """Raise ValueError unless the `classes` of a fit, if it has any, are those of `model`."""
    if classes is not None and not np.array_equal(classes, np.asarray(model.classes)):
        raise ValueError("y must contain the same classes as the initial model, or some of them.")


def convert_initial_model(model: Model, loss: Loss, classes: NDArray[Any] | None) -> Model:
    """Return a model with the same predictions, as a sum of trees under the link of `loss`."""
    model_scale, loss_scale = _SCORE_SCALES[model.link], _SCORE_SCALES[loss.link]
    if model_scale.quantity != loss_scale.quantity:
        raise ValueError(
            f"The raw scores of the initial model are {model_scale.quantity}, but those of "
            f"loss={loss.name!r} are {loss_scale.quantity}."
        )
    check_initial_classes(model, classes)
    if len(model.base) != loss.n_outputs:
        raise ValueError(
            f"The initial model has {len(model.base)} outputs, but this fit has {loss.n_outputs}."
        )
    factor = model_scale.factor / loss_scale.factor
    if model.combining == "mean":
        factor /= model.n_rounds
    # The trees of a mean become `n_initial_trees`, which precede round 1.
    keeps_rounds = model.combining == "sum"
    return Model(
        schema=model.schema,
        trees=model.trees.map_values(lambda values: values * factor),
        trees_per_round=model.trees_per_round if keeps_rounds else 1,
        base=tuple(value * factor for value in model.base),
        link=loss.link,
        classes=classes,
        history=model.history if "train_loss" in model.history else {},
        n_initial_trees=model.n_initial_trees if keeps_rounds else len(model.trees),
    )


def extract_records(model: Model) -> list[Metrics]:
    """Convert the model's history to one record per round, without the NaN entries."""
    history = {name: values.tolist() for name, values in model.history.items()}
    return [
        {name: values[i] for name, values in history.items() if not math.isnan(values[i])}
        for i in range(model.n_rounds)
    ]


def get_last_metric(model: Model, name: str, default: float) -> float:
    """Return a metric of the model's last round, or `default` if the history does not have it."""
    if name not in model.history or model.n_rounds == 0:
        return default
    value = float(model.history[name][model.n_rounds - 1])
    return default if math.isnan(value) else value


def extend_model(model: Model, new_trees: TreeArrays, trees_per_round: int, n_rounds: int) -> Model:
    """Append rounds of `trees_per_round` trees, and truncate the result to `n_rounds` rounds."""
    # All rounds of a model must have the same number of trees, but those of averaged folds have
    # more, and those with vector leaves fewer.
    padded_size, n_outputs = max(model.trees_per_round, trees_per_round), len(model.base)
    trees = model.trees
    if padded_size > model.trees_per_round:
        rounds = trees[model.n_initial_trees :]
        rounds = _pad_rounds(rounds, model.trees_per_round, padded_size, n_outputs)
        trees = concatenate_trees(trees[: model.n_initial_trees], rounds)
    trees = concatenate_trees(
        trees, _pad_rounds(new_trees, trees_per_round, padded_size, n_outputs)
    )
    n_trees = model.n_initial_trees + n_rounds * padded_size
    return replace(model, trees=trees[:n_trees], trees_per_round=padded_size)


def _pad_rounds(trees: TreeArrays, round_size: int, padded_size: int, n_outputs: int) -> TreeArrays:
    """Extend each round from `round_size` to `padded_size` trees, with trees that predict 0."""
    n_rounds = len(trees) // round_size
    if padded_size == round_size or n_rounds == 0:
        return trees
    padding = make_zero_trees(trees, n_rounds * (padded_size - round_size), n_outputs)
    return interleave_rounds([trees, padding], n_rounds)
