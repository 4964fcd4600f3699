"""Validate and scale sample weights, which act as frequencies: 0 drops a row, k repeats it k times.

To "quantize" values is to multiply them by a power of two and round them to integers, stored as
float64, whose sum is below 2**50. Such a sum is exact, so it does not depend on the order of the
rows or on how they are divided among threads and workers.
"""

import math
from dataclasses import dataclass
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from boostcore._data.inputs.targets import convert_to_array, convert_to_floats
from boostcore._data.limits import MAX_WEIGHT_SUM_RATIO
from boostcore._distributed.distributed_context import LOCAL_CONTEXT, DistributedContext
from boostcore._distributed.statistics import compute_min_max, compute_quantiles, sum_values
from boostcore._thresholds.model import (
    HEAVY_WEIGHT_RATIO,
    HIGH_WEIGHT_QUANTILE,
    INTEGER_WEIGHTS_MAX_SUM,
    LOW_WEIGHT_QUANTILE,
    REFERENCE_WEIGHT_MAX_RATIO,
    WEIGHT_UNIT_MAX_RATIO,
)
from boostcore._typing import FloatArray

# Leaves three of the 53 significand bits of float64 as headroom for rounding.
_QUANTIZED_SUM_BITS = 50
# Bits in each of the two fixed-point terms of a value in `SampleWeights.compute_mean`.
_MAX_MEAN_TERM_BITS = 45
# The unit of quantized weights only scales the reported covers and gains, which must not overflow.
_MAX_QUANTIZED_UNIT = 1e50


def convert_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> FloatArray:
    """Return `weights` as finite floats of shape (n_rows,). A scalar is repeated."""
    values = convert_to_floats(convert_to_array(weights, name), name)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has shape {values.shape}, expected ({n_rows},).")
    return values if values.ndim else np.full(n_rows, values)


def check_weights(
    weights: Any,
    n_rows: int,
    name: str = "sample_weight",
    context: DistributedContext = LOCAL_CONTEXT,
) -> FloatArray | None:
    """Convert `weights`, which must be non-negative and not all zero. None is returned as is."""
    if weights is None:
        return None
    values = convert_weights(weights, n_rows, name)
    min_weight, max_weight = compute_min_max(values, context)
    if min_weight < 0:
        raise ValueError(f"{name} contains a negative weight, {min_weight}.")
    if max_weight == 0:
        raise ValueError(f"{name} is zero for all rows. At least one weight must be non-zero.")
    return values


def scale_to_counts(
    weights: FloatArray, min_divisor: float = 0.0, context: DistributedContext = LOCAL_CONTEXT
) -> FloatArray:
    """Divide `weights` by max(median positive weight, `min_divisor`) if that is less than 1.

    Regularization is calibrated for row counts, so weights that sum to 1 would otherwise prevent
    most splits.
    """
    divisor = max(*compute_quantiles(weights[weights > 0], [0.5], context), min_divisor)
    with np.errstate(over="ignore"):
        return weights if divisor >= 1 else np.minimum(weights / divisor, np.finfo(float).max)


def are_all_integers(weights: FloatArray, context: DistributedContext) -> bool:
    """Return whether the weights of all workers are integers."""
    return not context.allreduce_count(int((weights != np.rint(weights)).any()))


def _get_quantization_exponent(max_sum: float) -> int:
    """Return the largest exponent for which `max_sum * 2**exponent` is below 2**50."""
    return _QUANTIZED_SUM_BITS - math.frexp(max_sum)[1]


@overload
def quantize_weights(
    weights: FloatArray, context: DistributedContext = LOCAL_CONTEXT
) -> FloatArray: ...
@overload
def quantize_weights(weights: None, context: DistributedContext = LOCAL_CONTEXT) -> None: ...
def quantize_weights(
    weights: FloatArray | None, context: DistributedContext = LOCAL_CONTEXT
) -> FloatArray | None:
    """Return integers proportional to `weights`. A positive weight becomes at least 1."""
    if weights is None:
        return None
    exponent = _get_quantization_exponent(context.allreduce_count(len(weights)))
    exponent -= math.frexp(compute_min_max(weights, context)[1])[1]
    return np.maximum(np.rint(np.ldexp(weights, exponent)), weights > 0)


@dataclass(frozen=True)
class SampleWeights:
    """Positive sample weights, with the statistics that gradient quantization needs.

    Attributes
    ----------
    values : ndarray or None
        The weights of the local rows, in multiples of `unit`. None if all weights are 1.
    n_rows, total : float
        The number of rows and the sum of `values`, over all workers.
    unit : float
        A power of two that brings most of `values` to at most 1. It is 1 if `are_integers`.
    reference_weight : float
        The median of `values`, or less if they vary widely. The gradient quantizer must resolve the
        gradients of a row with this weight.
    dominant_weight : float
        The value at which a single row outweighs nearly all other rows together.
    are_integers : bool
        Whether the weights are small integers, whose sums equal those of repeated rows exactly.
    n_extra_bits : int
        The bits that integer weights add to a quantized gradient or hessian in a histogram.
    """

    values: FloatArray | None
    n_rows: float
    total: float
    unit: float = 1.0
    reference_weight: float = 1.0
    dominant_weight: float = math.inf
    are_integers: bool = True
    n_extra_bits: int = 0

    @classmethod
    def from_array(
        cls, weights: FloatArray | None, n_rows: int, context: DistributedContext = LOCAL_CONTEXT
    ) -> Self:
        """Scale the positive `weights` of the `n_rows` local rows. All workers must call this."""
        n_rows = context.allreduce_count(n_rows)
        min_weight, max_weight = (1, 1) if weights is None else compute_min_max(weights, context)
        if weights is None or min_weight == max_weight == 1:
            return cls(None, float(n_rows), float(n_rows))
        quantiles = [LOW_WEIGHT_QUANTILE, 0.5, HIGH_WEIGHT_QUANTILE]
        low, median, high = compute_quantiles(weights, quantiles, context)
        total = sum_values(weights, context)
        if not total / MAX_WEIGHT_SUM_RATIO <= median:
            raise ValueError(
                f"The weights sum to {total:.3g}, over {MAX_WEIGHT_SUM_RATIO:.3g} times their "
                "median. In sample_weight or sample_weight_val, reduce the largest weights or set "
                "the negligible ones to 0."
            )
        max_integer_sum = max(HEAVY_WEIGHT_RATIO * n_rows, INTEGER_WEIGHTS_MAX_SUM)
        if total <= max_integer_sum and are_all_integers(weights, context):
            n_extra_bits = (math.ceil(min(high, HEAVY_WEIGHT_RATIO)) - 1).bit_length()
            return cls(np.ascontiguousarray(weights), n_rows, total, n_extra_bits=n_extra_bits)
        # If the weights vary widely, the unit stays small enough for light rows to keep a few bits
        # of precision. Rows far above it are accumulated by a slower, higher-precision path.
        low = max(low, min(total / MAX_WEIGHT_SUM_RATIO, median))
        unit = min(high, HEAVY_WEIGHT_RATIO * median, WEIGHT_UNIT_MAX_RATIO * low)
        unit = math.ldexp(1, math.frexp(unit)[1])  # the next power of two
        values = weights / unit
        exponent = _get_quantization_exponent(max_weight / unit * n_rows)
        quantized_sum = context.allreduce(np.rint(np.ldexp(values, exponent)).sum(), np.add)
        return cls(
            values,
            n_rows,
            total=math.ldexp(quantized_sum, -exponent),
            unit=unit,
            reference_weight=min(median, REFERENCE_WEIGHT_MAX_RATIO * low) / unit,
            dominant_weight=n_rows * high / unit,
            are_integers=False,
        )

    @property
    def n_effective_rows(self) -> float:
        """The number of rows, counting a row with integer weight k as k rows."""
        return self.total if self.are_integers else self.n_rows

    def to_integers(self) -> tuple[FloatArray, float]:
        """Return the quantized weights, each at least 1, and the weight that 1 represents."""
        if self.values is None or self.are_integers:
            return np.ones(int(self.n_rows)) if self.values is None else self.values, 1.0
        exponent = _get_quantization_exponent(2 * self.total)
        unit = min(math.ldexp(self.unit, -exponent), _MAX_QUANTIZED_UNIT)
        return np.maximum(np.rint(np.ldexp(self.values, exponent)), 1), unit

    def compute_class_priors(
        self, codes: NDArray[np.uint16], n_classes: int, context: DistributedContext
    ) -> FloatArray:
        """Return each class's fraction of the total weight, given each row's class in `codes`.

        Weights are capped at `dominant_weight`. Otherwise one row could push the priors so close to
        0 and 1 that the hessians of all other rows vanish.
        """
        quantized = None
        if self.values is not None:
            capped = np.minimum(self.values, self.dominant_weight)
            quantized = np.rint(np.ldexp(capped, _get_quantization_exponent(self.total)))
        class_totals = context.allreduce(np.bincount(codes, quantized, n_classes), np.add)
        return class_totals / class_totals.sum()

    def compute_mean(self, values: FloatArray, context: DistributedContext) -> float:
        """Return the weighted mean of `values` over all workers, independently of the row order.

        The distance of each value from the maximum is split into a high and a low fixed-point term,
        and each term is summed exactly.
        """
        minimum, maximum = compute_min_max(values, context)
        # Dividing by a power of two is exact, and brings the range of the values to at most 1.
        value_unit = 2.0 ** max(math.frexp(maximum - minimum)[1], 0)
        scaled_maximum = maximum / value_unit
        scale = 2.0 ** min(_get_quantization_exponent(self.total), _MAX_MEAN_TERM_BITS)
        remainders = (values / value_unit - scaled_maximum) * scale
        terms = np.rint(remainders)
        remainders -= terms
        high_sum = self._apply_weights(terms).sum()
        low_sum = self._apply_weights(np.rint(remainders * scale, out=terms)).sum()
        high_sum, low_sum = context.allreduce([high_sum, low_sum], np.add)
        return (scaled_maximum + (high_sum + low_sum / scale) / scale / self.total) * value_unit

    def _apply_weights(self, integers: FloatArray) -> FloatArray:
        return integers if self.values is None else np.rint(integers * self.values)
