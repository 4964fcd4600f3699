"""Storage of the terms of linear leaves.

A linear leaf adds its value to the raw score, and then the sum of its *terms*. A term is

    slope * (clip(x, low, high) - center),

where x is the raw value of its feature, or 0 if x is missing. If a *required* feature is missing,
all terms of the leaf are 0, which is LightGBM's rule. Only imported terms are required, and only
they have infinite bounds. A term's feature is one that its tree splits on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boostcore._typing import IndexArray

# The layout of the struct `LinearTerm` in _kernels/linear_terms.pxd.
TERM_DTYPE = np.dtype(
    [
        ("feature", "i4"),
        ("is_required", "i4"),  # 0 or 1, and equal in all terms of a leaf
        ("slope", "f8"),
        ("center", "f8"),
        ("low", "f8"),
        ("high", "f8"),
    ]
)


@dataclass(frozen=True)
class LinearTerms:
    """The terms that belong to each element of `TreeArrays.value`. Immutable.

    Only a leaf with a single value may have terms.

    Attributes
    ----------
    starts : ndarray of shape (n_values + 1,)
        Value i has the terms from `starts[i]` to `starts[i + 1]`.
    terms : ndarray of TERM_DTYPE
    """

    starts: NDArray[np.int64]
    terms: NDArray[np.void]

    def __post_init__(self) -> None:
        self.starts.flags.writeable = self.terms.flags.writeable = False

    @classmethod
    def from_counts(cls, counts: NDArray[np.integer], terms: NDArray[np.void]) -> Self | None:
        """Return the terms, of which value i has `counts[i]`, or None if there are none."""
        return cls(np.pad(counts.cumsum(dtype=np.int64), (1, 0)), terms) if len(terms) else None

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of terms of each value."""
        return np.diff(self.starts)

    def slice_values(self, start: int, stop: int) -> Self | None:
        """Return the terms of a range of values, as a view."""
        starts = self.starts[start : stop + 1]
        return self.from_counts(np.diff(starts), self.terms[starts[0] : starts[-1]])

    def take_values(self, value_indices: IndexArray) -> Self | None:
        """Return a copy of the terms of the values at `value_indices`, in that order."""
        counts = self.counts[value_indices]
        shifts = np.repeat(self.starts[value_indices] - (counts.cumsum() - counts), counts)
        return self.from_counts(counts, self.terms[np.arange(len(shifts)) + shifts])

    def replace_field(self, name: str, values: NDArray[np.number]) -> Self:
        """Return a copy with other `values` in the field `name` of the terms."""
        terms = self.terms.copy()
        terms[name] = values
        return type(self)(self.starts, terms)


def concatenate_terms(parts: Sequence[tuple[LinearTerms | None, int]]) -> LinearTerms | None:
    """Concatenate the terms of several value arrays, each given with its number of values."""
    terms = [part.terms for part, _ in parts if part is not None]
    if not terms:
        return None
    counts = [np.zeros(length, np.int64) if part is None else part.counts for part, length in parts]
    return LinearTerms.from_counts(np.concatenate(counts), np.concatenate(terms))
