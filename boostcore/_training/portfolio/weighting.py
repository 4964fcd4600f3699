"""Fit the weights of the members to their raw scores on held-out rows.

This is ensemble selection with replacement (Caruana et al., 2004): each step adds the member whose
addition gives the average the lowest loss. It needs no gradients, so it serves every loss. The
weights are non-negative, which preserves monotonic constraints, and the small number of steps keeps
them from overfitting.
"""

from collections.abc import Callable, Sequence

from boostcore._thresholds.portfolio import WEIGHTING_STEPS
from boostcore._typing import FloatArray

# The raw scores of each held-out set, as `BoostingTrainer.get_validation_scores` orders them.
type HeldOutScores = Sequence[FloatArray]


def average_scores(members: Sequence[HeldOutScores], weights: Sequence[float]) -> HeldOutScores:
    """Return the weighted mean of the members' scores. `weights` need not be normalized."""
    total_weight = sum(weights)
    (first_scores, first_weight), *others = (
        (scores, weight / total_weight)
        for scores, weight in zip(members, weights, strict=True)
        if weight
    )
    means = [array * first_weight for array in first_scores]
    for scores, weight in others:
        for mean, array in zip(means, scores, strict=True):
            mean += array * weight
    return means


def fit_weights(
    members: Sequence[HeldOutScores], compute_loss: Callable[[HeldOutScores], float]
) -> list[float]:
    """Return one weight per member, with a sum of 1. Ties go to the earlier member."""
    if len(members) == 1:
        return [1.0]
    counts, mean = [0] * len(members), members[0]
    for n_steps in range(WEIGHTING_STEPS):
        candidates = (average_scores([mean, scores], [n_steps, 1]) for scores in members)
        losses = list(map(compute_loss, candidates))
        index = losses.index(min(losses))
        counts[index] += 1
        mean = average_scores([mean, members[index]], [n_steps, 1])
    return [count / WEIGHTING_STEPS for count in counts]
