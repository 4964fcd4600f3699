"""The parameters of binning: those that determine the bins, and those that only affect the run."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from boostcore._data.limits import MAX_BINS
from boostcore._thresholds.model import DEFAULT_MAX_BINS


@dataclass(frozen=True, slots=True, kw_only=True)
class BinningConfig:
    """The binning parameters of an estimator or a Dataset, as the user passed them.

    The defaults stay unresolved because they accept the bins of any existing Dataset, whereas
    explicit values must match those bins.
    """

    max_bins: int | str = "auto"  # per numeric feature, excluding the bin for missing values
    categorical_features: Any = "from_dtype"  # or None, or column names, indices or a mask
    # Whether bins narrow towards both ends of a feature's range. It is False only when continuing a
    # fit of a release without tail bins, whose data hash covers the edges. A Dataset ignores it.
    has_tail_bins: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class ExecutionConfig:
    """Parameters that do not affect the result."""

    n_jobs: int | None = None  # None uses all available cores
    verbose: int | str = 0  # "auto" enables the progress bar


def resolve_max_bins(max_bins: object) -> int:
    """Validate `max_bins`, and replace "auto" with the default."""
    if isinstance(max_bins, str) and max_bins == "auto":
        return DEFAULT_MAX_BINS
    if not isinstance(max_bins, Integral) or not 2 <= int(max_bins) <= MAX_BINS:
        raise ValueError(f"max_bins must be 'auto' or from 2 to {MAX_BINS}, not {max_bins!r}.")
    return int(max_bins)
