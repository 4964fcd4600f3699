"""`SparseBins`: the sparse columns of a `BinnedMatrix`.

The "default bin" of a sparse column is the bin of its unstored elements, normally the bin of 0.
Only the rows in other bins have an entry.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._typing import IndexArray


@dataclass(frozen=True)
class SparseBins:
    """The bins of the sparse columns.

    Attributes
    ----------
    entries : scipy.sparse.csc_array of uint16, shape (n_rows, n_columns)
        Each element is the bin XOR the column's default bin. The default bin is therefore stored as
        0, which SciPy's operations omit. The dense columns of the matrix have no entries.
    default_bins : ndarray of uint16, shape (n_columns,)
        0 for the dense columns.
    """

    entries: Any
    default_bins: NDArray[np.uint16]

    @property
    def entry_counts(self) -> NDArray[Any]:
        """The number of entries in each column."""
        return np.diff(self.entries.indptr)

    def take_rows(self, rows: IndexArray) -> Self:
        return type(self)(self.entries.tocsr()[rows].tocsc(), self.default_bins)

    def select_columns(self, columns: list[int]) -> Self:
        return type(self)(self.entries[:, columns], self.default_bins[columns])

    def append_empty_columns(self, n_columns: int) -> Self:
        """Return the sparse columns of a matrix that has `n_columns` further dense columns."""
        entries, padding = self.entries, (0, n_columns)
        buffers = entries.data, entries.indices, np.pad(entries.indptr, padding, "edge")
        shape = entries.shape[0], entries.shape[1] + n_columns
        return type(self)(type(entries)(buffers, shape), np.pad(self.default_bins, padding))

    def remap_bins(self, bin_maps: dict[int, NDArray[Any]]) -> Self:
        """Return a copy in which bin b of each column c in `bin_maps` is `bin_maps[c][b]`."""
        entries, default_bins = self.entries.copy(), self.default_bins.copy()
        for column, bin_map in bin_maps.items():
            stored = entries.data[entries.indptr[column] : entries.indptr[column + 1]]
            stored[:] = bin_map[stored ^ default_bins[column]] ^ bin_map[default_bins[column]]
            default_bins[column] = bin_map[default_bins[column]]
        entries.eliminate_zeros()
        return type(self)(entries, default_bins)

    def compute_weighted_sums(self, factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Return each row's sum of `bin * factors[column]` over these columns, modulo 2**64."""
        # Every row gets the sum for the default bins, and each entry adds its difference to that.
        entries, entry_defaults = self.entries, np.repeat(self.default_bins, self.entry_counts)
        deltas = np.subtract(entries.data ^ entry_defaults, entry_defaults, dtype=np.uint64)
        delta_matrix = type(entries)((deltas, entries.indices, entries.indptr), entries.shape)
        return delta_matrix @ factors + (self.default_bins * factors).sum()
