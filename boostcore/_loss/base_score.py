"""The base score: the constant raw score of each output, from which boosting starts.

It minimizes the loss. Most losses have a closed form for it; a custom loss, or an offset under a
nonlinear link, requires a numerical search. Targets and offsets have one row per target or output,
and one column per sample. They and the results are in target units (see `losses`).
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boostcore._data.inputs.weights import SampleWeights
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._distributed.statistics import compute_mean
from boostcore._kernels.link import log
from boostcore._loss.losses import Loss
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._thresholds.model import (
    BASE_SCORE_MAX_ITERATIONS,
    BASE_SCORE_RELATIVE_TOLERANCE,
    MIN_CLASS_PRIOR_PROBABILITY,
)
from boostcore._typing import FloatArray


def compute_base_score(
    loss: Loss,
    targets: NDArray[Any],
    offset: FloatArray | None,
    weights: SampleWeights,
    context: DistributedContext,
) -> FloatArray:
    """Return the closed-form base score, which is only a starting point if `needs_refinement`."""
    link = loss.kernel.link
    if loss.n_classes:
        priors = weights.compute_class_priors(targets[0], loss.n_classes, context)
        log_priors = np.array([log(p) for p in np.maximum(priors, MIN_CLASS_PRIOR_PROBABILITY)])
        if link == "softmax":
            base_score = log_priors
        else:
            base_score = np.diff(log_priors) / (2 if link == "half_logit" else 1)
    elif link == "log":
        means = [weights.compute_mean(target, context) for target in targets]
        base_score = np.array([log(mean) + loss.log_target_unit for mean in means])
    elif loss.kernel.stores_hessians:
        # A ranking or custom loss, whose raw scores have no known relation to the targets.
        return np.zeros(loss.n_outputs)
    else:
        residuals = np.broadcast_to(targets, (loss.n_outputs, targets.shape[1]))
        residuals = residuals if offset is None else residuals - offset
        if loss.kernel.uses_line_search:
            return compute_output_quantiles(residuals, weights, loss.quantiles, context)
        return np.array([weights.compute_mean(values, context) for values in residuals])
    if offset is None:
        return base_score
    return base_score - [compute_mean(values, None, context) for values in offset]


def needs_refinement(loss: Loss, has_offset: bool) -> bool:
    """Return whether the base score has no closed form, and requires `refine_base_score`."""
    return loss.custom_function is not None or (has_offset and loss.kernel.link != "identity")


def refine_base_score(
    initial_score: FloatArray,
    offset: FloatArray | None,
    score_updater: ScoreUpdater,
    loss: Loss,
    weights: SampleWeights,
    context: DistributedContext,
) -> FloatArray:
    """Find a root of each output's mean gradient by a safeguarded Newton method.

    A Newton step is taken if the previous step at least halved the gradient, and the new step is
    within a trust radius. Otherwise the step has the length of that radius. The radius doubles
    until the gradient changes sign, which brackets the root, and is half the previous step after
    each change of sign.

    An output that neither converges nor is bracketed has no finite minimum, and keeps its
    `initial_score`. The raw scores of `score_updater` are overwritten.
    """
    score = initial_score
    radius, step = np.ones_like(score), np.zeros_like(score)
    is_bracketed, previous_magnitude = np.zeros(len(score), bool), np.full_like(score, np.inf)
    for _ in range(BASE_SCORE_MAX_ITERATIONS):
        score_updater.raw_scores[:] = score[:, None] + (0 if offset is None else offset)
        score_updater.evaluate_loss()
        gradients, hessians = score_updater.gradient_array, score_updater.hessian_array
        if loss.kernel.hessian_factor:
            hessians = loss.kernel.hessian_factor * np.abs(gradients) * (1 - np.abs(gradients))
        negative_gradient, mean_abs_gradient, hessian = (
            np.array([compute_mean(values, weights.values, context) for values in array])
            for array in (-gradients, np.abs(gradients), hessians)
        )
        magnitude = np.abs(negative_gradient)
        has_converged = (magnitude <= BASE_SCORE_RELATIVE_TOLERANCE * mean_abs_gradient) | (
            is_bracketed & (radius <= BASE_SCORE_RELATIVE_TOLERANCE * np.abs(score))
        )
        if has_converged.all() or not np.isfinite(negative_gradient + hessian).all():
            break
        has_changed_sign = negative_gradient * step < 0
        is_bracketed |= has_changed_sign
        radius = np.where(has_changed_sign, np.abs(step) / 2, radius)
        uses_newton = (magnitude <= previous_magnitude / 2) & (magnitude < radius * hessian)
        step = np.sign(negative_gradient) * radius
        np.divide(negative_gradient, hessian, out=step, where=uses_newton)
        step *= ~has_converged
        radius = np.where(uses_newton | is_bracketed | has_converged, radius, 2 * radius)
        score, previous_magnitude = score + step, magnitude
    if loss.custom_function is not None and mean_abs_gradient.any() and not hessian.any():
        raise ValueError(
            "The custom loss has no positive hessian. If it has no second derivative, return ones."
        )
    return np.where(is_bracketed | has_converged, score, initial_score)


def compute_output_quantiles(
    values: FloatArray, weights: SampleWeights, quantiles: ArrayLike, context: DistributedContext
) -> FloatArray:
    """Return a weighted quantile of each output's `values`, of shape (n_outputs, n_rows).

    `quantiles` is a scalar, or has one element per output.
    """
    integer_weights = None if weights.values is None else weights.to_integers()[0]
    output_quantiles = np.broadcast_to(quantiles, len(values))
    return np.array(
        [
            context.compute_weighted_quantile(output_values, integer_weights, quantile)
            for output_values, quantile in zip(values, output_quantiles, strict=True)
        ]
    )
