"""Find the repeated rows that a validation split must keep on one side.

A row can repeat for two reasons, which require opposite splits:

- It is a *duplicate*: the table was repeated or oversampled. New rows will differ from all of the
  training rows, so a validation row with a duplicate among them would reward overfitting.
- It *recurs*: independent observations coincide, as in many orders of a few products. New rows will
  repeat training rows too, so the repeats are split like any other rows.

Equal features with different targets always recur. Otherwise the distribution of the repeat counts
decides. A *duplicate group* is identified by the global index of its first row.
"""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.hashing import HashArray, hash_with_seed
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._thresholds import model as thresholds
from boostcore._training.training_data import TrainingData
from boostcore._typing import FloatArray, IndexArray

# The interquartile range of a Poisson distribution is about this times the root of its median.
_POISSON_IQR_FACTOR = 1.35


@dataclass(frozen=True, slots=True)
class RepeatedRows:
    """The result of `find_repeated_rows`. The counts are over all workers."""

    duplicate_groups: NDArray[Any]  # of each local row; a unique or recurring row is its own group
    n_distinct_rows: int
    n_recurring_rows: int


@dataclass(frozen=True, slots=True)
class _CountDistribution:
    """How often distinct rows occur: `frequencies[i]` of them occur `counts[i]` times each."""

    counts: IndexArray  # ascending
    frequencies: IndexArray

    def compute_quartiles(self) -> list[int]:
        cumulative_frequencies = self.frequencies.cumsum()
        ranks = np.arange(1, 4) * cumulative_frequencies[-1] // 4
        return self.counts[cumulative_frequencies.searchsorted(ranks, "right")].tolist()

    def could_be_random(self) -> bool:
        """Return False if the counts are too equal for independent draws, as after `np.repeat`."""
        if self.frequencies.sum() < thresholds.DUPLICATES_MIN_DISPERSION_GROUPS:
            return True
        lower, median, upper = self.compute_quartiles()
        poisson_range = _POISSON_IQR_FACTOR * math.sqrt(median)
        return upper - lower >= thresholds.DUPLICATES_MAX_DISPERSION_RATIO * poisson_range

    def estimate_unseen_fraction(self) -> float:
        """Estimate the probability that a new row equals none of these rows.

        The Good-Turing estimate is the fraction of the rows that occur once. Resampling a table
        lowers it, so it is computed for a random 1 / DUPLICATES_MAX_RESAMPLING_RATIO of the rows:
        a row occurs once in that subset if all its other repeats are left out.
        """
        omission_probability = 1 - 1 / thresholds.DUPLICATES_MAX_RESAMPLING_RATIO
        # Unlike `**`, a cumulative product rounds identically on every platform.
        powers = np.cumprod(np.full(self.counts[-1], omission_probability)) / omission_probability
        n_rows = self.counts * self.frequencies
        return math.fsum(n_rows * powers[self.counts - 1]) / int(n_rows.sum())


def find_repeated_rows(data: TrainingData[Any]) -> RepeatedRows:
    """Find the duplicate and the recurring rows. All workers must call this together.

    `data.X` is a `BinnedMatrix`, whose rows are compared by their bins, or a `RawInput` that is not
    a table, such as a list of texts.
    """
    context, n_rows, is_binned = data.context, data.n_global_rows, isinstance(data.X, BinnedMatrix)
    row_hashes = data.X.hash_rows() if is_binned else _hash_objects(data.X.data)
    # Rows with equal hashes are sent to one worker, chosen by the top 16 bits of the hash.
    shuffle = context.create_key_shuffle(row_hashes.view(np.uint16)[3::4])
    row_hashes = shuffle.send(row_hashes)
    rows = _find_equal_hashes(row_hashes)
    _, first_indices, group_indices, group_sizes = np.unique(
        row_hashes[rows], return_index=True, return_inverse=True, return_counts=True
    )
    n_repeated_rows = context.allreduce_count(len(rows))
    if not n_repeated_rows:
        return RepeatedRows(data.global_row_indices, n_rows, 0)
    n_distinct = n_rows - n_repeated_rows + context.allreduce_count(len(group_sizes))
    if n_distinct < thresholds.AUTO_MIN_EARLY_STOPPING_ROWS or (
        is_binned and _are_chance_matches(data.X, n_rows, n_distinct, context)
    ):
        return RepeatedRows(data.global_row_indices, n_distinct, n_repeated_rows)

    targets = shuffle.send(data.targets)
    first_rows = rows[first_indices]
    target_differs = targets[rows] != targets[first_rows[group_indices]]
    is_different = target_differs.any(axis=tuple(range(1, targets.ndim)))
    has_equal_targets = np.bincount(group_indices, is_different, len(group_sizes)) == 0
    strata = np.zeros(len(targets), np.uint8) if targets.dtype.kind == "f" else targets
    distributions = _gather_count_distributions(strata, rows, first_rows, group_sizes, context)
    has_recurring_count = (
        group_sizes >= _select_min_recurring_counts(distributions)[strata[first_rows]]
    )
    is_duplicate = (has_equal_targets & ~has_recurring_count)[group_indices]

    duplicate_groups = np.array(shuffle.send(data.global_row_indices))
    original_rows = first_rows[group_indices]
    duplicate_groups[rows[is_duplicate]] = duplicate_groups[original_rows[is_duplicate]]
    n_recurring_rows = context.allreduce_count(int(group_sizes[has_recurring_count].sum()))
    return RepeatedRows(shuffle.return_results(duplicate_groups), n_distinct, n_recurring_rows)


def _are_chance_matches(
    matrix: BinnedMatrix, n_rows: int, n_distinct: int, context: DistributedContext
) -> bool:
    """Return whether independent columns with these bins would give as many repeated rows."""
    probability = matrix.estimate_duplicate_probability(context)
    n_expected = probability * n_rows * n_rows / 2
    return (
        n_distinct * probability > thresholds.DUPLICATES_MAX_CHANCE_MATCHES
        or n_rows - n_distinct
        <= n_expected + thresholds.RECURRING_COUNT_Z_SCORE * math.sqrt(n_expected)
    )


def _hash_objects(X: Any) -> HashArray:
    """Return equal values for equal rows of a sequence of texts, dicts or other objects."""
    first_rows: dict[Any, int] = {}
    rows = X if isinstance(X, list | tuple) else np.asarray(X, object).tolist()
    keys = (row if isinstance(row, str | bytes) else (joblib.hash(row),) for row in rows)
    return hash_with_seed(np.array([first_rows.setdefault(k, i) for i, k in enumerate(keys)]), 0)


def _find_equal_hashes(row_hashes: HashArray) -> IndexArray:
    """Return the rows whose hash occurs more than once."""
    sorted_hashes = np.sort(row_hashes)
    is_repeat = sorted_hashes[1:] == sorted_hashes[:-1]
    repeated_hashes = np.unique(sorted_hashes[1:][is_repeat])
    if not len(repeated_hashes):
        return np.empty(0, np.intp)
    # Searching all but the last hash keeps the result a valid index.
    nearest_hashes = repeated_hashes[repeated_hashes[:-1].searchsorted(row_hashes)]
    return np.flatnonzero(nearest_hashes == row_hashes)


def _gather_count_distributions(
    strata: NDArray[Any],
    repeated_rows: IndexArray,
    first_rows: IndexArray,
    group_sizes: IndexArray,
    context: DistributedContext,
) -> list[_CountDistribution]:
    """Return the repeat counts of each stratum (class), over all workers."""
    n_unique_rows = np.bincount(strata)
    n_unique_rows -= np.bincount(strata[repeated_rows], minlength=len(n_unique_rows))
    local_frequencies = Counter(zip(strata[first_rows].tolist(), group_sizes.tolist(), strict=True))
    local_frequencies.update({(stratum, 1): int(n) for stratum, n in enumerate(n_unique_rows)})
    frequencies = sum(context.allgather(local_frequencies), Counter[tuple[int, int]]())
    table = np.array([(*key, frequency) for key, frequency in sorted(frequencies.items())])
    stratum_starts = np.searchsorted(table[:, 0], np.arange(1, table[-1, 0] + 1))
    return [_CountDistribution(*rows.T) for rows in np.split(table[:, 1:], stratum_starts)]


def _select_min_recurring_counts(distributions: list[_CountDistribution]) -> FloatArray:
    """Return, for each stratum, the repeat count from which a row is taken to recur."""
    # Oversampling inflates the smaller classes, so the class with most distinct rows is examined.
    reference = max(distributions, key=lambda distribution: distribution.frequencies.sum())
    if reference.estimate_unseen_fraction() < 0.5 and reference.could_be_random():
        return np.full(len(distributions), 2.0)
    # Most repeats are duplicates, but rows that are far more frequent than that can still recur.
    min_counts = np.full(len(distributions), np.inf)
    for stratum, distribution in enumerate(distributions):
        if not len(distribution.counts):
            continue
        median = distribution.compute_quartiles()[1]
        min_count = median + thresholds.RECURRING_COUNT_Z_SCORE * (math.sqrt(median) + 1)
        is_frequent = distribution.counts >= min_count
        tail = _CountDistribution(
            distribution.counts[is_frequent], distribution.frequencies[is_frequent]
        )
        if tail.could_be_random():
            min_counts[stratum] = min_count
    return min_counts
