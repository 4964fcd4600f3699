"""Combine models into one whose raw scores are the weighted average of theirs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from boostcore._data.binning.binned_matrix import BinEdges
from boostcore._data.derived.derived_feature import DerivedFeature
from boostcore._model.kernels.ensemble_view import find_used_features
from boostcore._model.tree_arrays import TreeArrays
from boostcore._model.tree_merging import concatenate_trees, renumber_features, take_trees
from boostcore._model.tree_model import TreeModel
from boostcore._typing import FloatArray


def average_models[ModelT: TreeModel](models: Sequence[ModelT], weights: Sequence[float]) -> ModelT:
    """Return the weighted average of `models`, without a history.

    The models must sum their trees, and have the same schema, link and outputs. `weights` are
    relative, and a model of weight 0 is omitted, as is a derived feature that no tree uses.

    The trees are ordered by their relative position in their own model, and divided into at most as
    many rounds as the longest model has. The first rounds of the result therefore hold about the
    same fraction of every model. The remainder of that division becomes `n_initial_trees`.
    """
    total_weight = math.fsum(weights)
    members = [
        (model, weight / total_weight)
        for model, weight in zip(models, weights, strict=True)
        if weight > 0
    ]
    first = members[0][0]
    derived_features = tuple(
        dict.fromkeys(feature for model, _ in members for feature in _find_used_derived(model))
    )
    member_trees = (_convert_trees(model, weight, derived_features) for model, weight in members)
    positions = np.concatenate([_compute_tree_positions(model) for model, _ in members])
    trees = take_trees(reduce(concatenate_trees, member_trees), positions.argsort(kind="stable"))
    max_rounds = max(1, *(model.n_rounds for model, _ in members))
    trees_per_round = max(math.ceil(len(trees) / max_rounds), 1)
    return replace(
        first,
        trees=trees,
        trees_per_round=trees_per_round,
        n_initial_trees=len(trees) % trees_per_round,
        base=tuple(
            math.fsum(weight * model.base[output] for model, weight in members)
            for output in range(len(first.base))
        ),
        history={},
        derived_features=derived_features,
    )


def _find_used_derived(model: TreeModel) -> dict[DerivedFeature, int]:
    """Return the derived features that the trees use, with their tree feature indices."""
    n_columns = len(model.schema.features)
    used_features = find_used_features(model.trees.nodes, len(model.trees.bin_edges))
    return {model.derived_features[i - n_columns]: i for i in used_features if i >= n_columns}


def _convert_trees(
    model: TreeModel, weight: float, derived_features: tuple[DerivedFeature, ...]
) -> TreeArrays:
    """Return the trees scaled by `weight`, for a model that has `derived_features`."""
    trees, n_columns = model.trees, len(model.schema.features)
    old_indices = _find_used_derived(model)
    new_indices = np.arange(len(trees.bin_edges))
    bin_edges: list[BinEdges] = list(trees.bin_edges[:n_columns])
    for feature in derived_features:
        if feature in old_indices:
            new_indices[old_indices[feature]] = len(bin_edges)
            bin_edges.append(trees.bin_edges[old_indices[feature]])
        else:
            bin_edges.append(None if feature.operation == "combination" else np.empty(0))
    trees = renumber_features(trees, new_indices, tuple(bin_edges))
    return replace(trees.map_values(lambda values: values * weight), gain=trees.gain * weight)


def _compute_tree_positions(model: TreeModel) -> FloatArray:
    """Return the fraction of the model's rounds that precede each tree."""
    round_indices = np.arange(len(model.trees)) - model.n_initial_trees
    return (round_indices // model.trees_per_round).clip(0) / max(model.n_rounds, 1)
