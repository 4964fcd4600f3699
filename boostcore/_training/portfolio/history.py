"""The history of a weighted average of models, whose rounds advance through all of them at once."""

from collections.abc import Sequence

import numpy as np

from boostcore._training.training_loop import Metrics
from boostcore._typing import FloatArray
from boostcore.model import Model


def average_histories(
    models: Sequence[Model], weights: Sequence[float], n_rounds: int, final_metrics: Metrics
) -> dict[str, FloatArray]:
    """Return each metric's weighted mean over `models`, at equal fractions of their rounds.

    The validation metrics of the average itself are known only for the last round.
    `final_metrics` has them.
    """
    history = {name: np.zeros(n_rounds) for name in models[0].history}
    for model, weight in zip(models, weights, strict=True):
        round_indices = (np.arange(1, n_rounds + 1) * model.n_rounds - 1) // n_rounds
        for name, means in history.items():
            means += weight * _fill_forward(model.history[name])[round_indices]
    for name, value in final_metrics.items():
        history[name][-1] = value
    return history


def _fill_forward(values: FloatArray) -> FloatArray:
    """Replace the NaN of each round that was not evaluated by the last value before it."""
    indices = np.where(np.isnan(values), 0, np.arange(len(values)))
    return values[np.maximum.accumulate(indices)]
