"""Wrap the X of `fit` in a `TableSource`."""

from collections.abc import Hashable, Iterator
from typing import Any, override

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.binning.in_memory import apply_bins, fit_bins
from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.inputs.targets import get_target_name
from boostcore._data.sources.dataset import BaseDataset
from boostcore._data.sources.raw_input import RawInput
from boostcore._data.sources.table_source import TableSource
from boostcore._typing import FloatArray


def adapt_source(X: Any, name: str = "X") -> TableSource:
    """Return the source for a `TableSource`, a Dataset, or any table that `adapt_input` accepts."""
    if isinstance(X, TableSource):
        return X
    return _DatasetSource(X) if isinstance(X, BaseDataset) else _InMemorySource(X, name)


class _InMemorySource(TableSource):
    """An array, sparse matrix, data frame, dict or list."""

    def __init__(self, X: Any, name: str) -> None:
        self._X, self._view = X, adapt_input(X, name)

    @property
    @override
    def n_rows(self) -> int:
        return self._view.n_rows

    @override
    def fit_bins(
        self,
        weights: FloatArray | None,
        binning: BinningConfig,
        execution: ExecutionConfig,
        schema: Schema | None = None,
    ) -> BinnedMatrix:
        return fit_bins(self._view, weights, binning, execution, schema)

    @override
    def apply_bins(
        self, reference: BinnedMatrix, execution: ExecutionConfig, name: str = "X_val"
    ) -> BinnedMatrix:
        return apply_bins(self._view, reference, execution, name)

    @override
    def iter_partitions(self) -> Iterator[tuple[Any, slice]]:
        yield self._X, slice(0, self.n_rows)

    @override
    def take_input_rows(self, rows: Any) -> Any:
        return RawInput.from_input(self._X).take_rows(rows).data


class _DatasetSource(TableSource):
    """A Dataset. It is already binned, so fitting and applying bins only check compatibility."""

    def __init__(self, dataset: BaseDataset) -> None:
        self._dataset = dataset

    @property
    @override
    def n_rows(self) -> int:
        return len(self._dataset)

    @override
    def resolve_targets(self, y: Any, sample_weight: Any) -> tuple[Any, Any, Hashable | None]:
        if sample_weight is None:
            sample_weight = self._dataset.sample_weight
        if y is None:
            return self._dataset.y, sample_weight, self._dataset.target_name
        return y, sample_weight, get_target_name(y)

    @override
    def fit_bins(
        self,
        weights: FloatArray | None,
        binning: BinningConfig,
        execution: ExecutionConfig,
        schema: Schema | None = None,
    ) -> BinnedMatrix:
        self._dataset._check_binning_config(binning)
        matrix = self._dataset._to_binned_matrix()
        if schema not in (None, matrix.schema):
            raise ValueError(
                "The Dataset has different columns or categories than the previous fit."
            )
        return matrix

    @override
    def apply_bins(
        self, reference: BinnedMatrix, execution: ExecutionConfig, name: str = "X_val"
    ) -> BinnedMatrix:
        matrix = self._dataset._to_binned_matrix()
        if not matrix.has_same_binning(reference):
            raise ValueError(f"{name} is binned differently from X. Build it with reference=X.")
        return matrix

    @override
    def iter_partitions(self) -> Iterator[tuple[Any, slice]]:
        yield self._dataset, slice(0, self.n_rows)

    @override
    def take_input_rows(self, rows: Any) -> BaseDataset:
        return self._dataset[rows]
