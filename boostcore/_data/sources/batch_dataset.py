"""Build the state of a Dataset from the user's batches, for `Dataset.from_batches`.

The first pass collects the targets and weights while the schema is inferred. Later passes bin the
features (see `binning.streaming`), and verify that the batches still match the first pass, because
rows in another order would be paired with the wrong targets. Sparse batches are instead kept in
memory and binned at once, since their bins would be hardly smaller.
"""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.in_memory import apply_bins, fit_bins
from boostcore._data.binning.streaming import BATCHES_CHANGED_MESSAGE, BatchSource, infer_schema
from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.inputs.column_view import ColumnView, check_shape
from boostcore._data.inputs.columns import ColumnData, DictionaryColumn
from boostcore._data.inputs.targets import (
    check_same_target_names,
    check_target,
    concatenate_batches,
    get_target_name,
)
from boostcore._data.inputs.weights import check_weights, convert_weights, scale_to_counts
from boostcore._data.sources.dataset import BaseDataset, DatasetState, resolve_dataset_max_bins
from boostcore._distributed.distributed_context import LOCAL_CONTEXT
from boostcore._runtime.progress import track_items
from boostcore._typing import BoolArray, FloatArray

# The feature checksums cover a window of this many rows at the start of each interval.
_CHECKSUM_WINDOW_ROWS = 32
_CHECKSUM_INTERVAL_ROWS = 2**18


def read_batches(
    make_iterator: Callable[[], Iterable[Any]],
    binning: BinningConfig,
    reference: BaseDataset | None,
    execution: ExecutionConfig,
) -> DatasetState:
    """Bin the batches that `make_iterator()` yields, with the bins of `reference` if not None."""
    max_bins = resolve_dataset_max_bins(binning, reference)
    if not callable(make_iterator):
        raise TypeError("make_iterator must be a function that starts a new pass over the batches.")
    start_time = time.monotonic()
    first_pass = _FirstPass(_parse_batches(make_iterator), execution.verbose)
    if reference is None:
        schema = infer_schema(first_pass, binning.categorical_features, LOCAL_CONTEXT)
    else:
        schema = reference._matrix.schema
        deque(first_pass, maxlen=0)  # exhausts the iterator
    weights = None if first_pass.weights is None else scale_to_counts(first_pass.weights)
    if first_pass.sparse_batches:
        view = _stack_sparse_batches(first_pass.sparse_batches, first_pass.sparse_names)
        if reference is None:
            matrix = fit_bins(view, weights, binning, execution)
        else:
            matrix = apply_bins(view, reference._matrix, execution)
    else:
        source = BatchSource(
            make_iterator=lambda: _verify_batches(_parse_batches(make_iterator), first_pass),
            n_rows=first_pass.n_rows,
            context=LOCAL_CONTEXT,
            execution=execution,
            start_time=start_time,
        )
        if reference is None:
            edges = source.find_edges(schema, weights, max_bins, binning.has_tail_bins)
        else:
            edges = reference._matrix.edges
        matrix = source.apply_edges(schema, edges)
    return DatasetState(matrix, max_bins, first_pass.y, first_pass.weights, first_pass.target_name)


class _Batch(NamedTuple):
    view: ColumnView
    y: NDArray[Any] | None
    weights: FloatArray | None
    target_name: Hashable | None


def _parse_batches(make_iterator: Callable[[], Iterable[Any]]) -> Iterator[_Batch]:
    """Start a pass, and validate each non-empty batch."""
    for item in make_iterator():
        if isinstance(item, tuple) and not 1 <= len(item) <= 3:
            raise ValueError("A batch must be X, (X, y) or (X, y, sample_weight).")
        X, y, weights = (*item, None, None)[:3] if isinstance(item, tuple) else (item, None, None)
        if getattr(X, "shape", ())[:1] == (0,):
            continue
        view = adapt_input(X)
        weights = None if weights is None else convert_weights(weights, view.n_rows)
        targets = None if y is None else check_target(y, view.n_rows, allow_multi_output=True)
        yield _Batch(view, targets, weights, get_target_name(y))


class _BatchChecksums:
    """A CRC of each column over a sample of the rows, independent of the batch boundaries."""

    def __init__(self) -> None:
        self._n_rows = 0
        self.by_column: dict[Hashable, int] = {}

    def add_batch(self, view: ColumnView) -> None:
        batch_start, self._n_rows = self._n_rows, self._n_rows + view.n_rows
        # A window that began in the previous batch can extend into this one.
        first_window = batch_start - batch_start % _CHECKSUM_INTERVAL_ROWS
        for window_start in range(first_window, self._n_rows, _CHECKSUM_INTERVAL_ROWS):
            offset = window_start - batch_start
            rows = slice(max(offset, 0), offset + _CHECKSUM_WINDOW_ROWS)
            if rows.stop > 0 and view.slice_rows and not view.to_csc:
                window = view.slice_rows(rows)
                for index, name in enumerate(window.names or range(window.n_columns)):
                    data = _serialize_column(window.get_column(index))
                    self.by_column[name] = crc32(data, self.by_column.get(name, 0))


def _serialize_column(column: ColumnData) -> bytes:
    """Omit missing values, because their representation depends on the dtype of the batch."""
    if isinstance(column, DictionaryColumn):
        texts = (ascii(column.categories[code]) for code in column.codes if code >= 0)
        return "".join(texts).encode()
    return np.ma.compressed(column[column == column]).astype(np.float64).tobytes()


class _FirstPass:
    """An iterable over the dense batches that collects everything else as a side effect.

    It yields (view, mask of the rows with a positive weight), as `infer_schema` expects. The
    attributes are complete once the iteration has ended.
    """

    def __init__(self, batches: Iterator[_Batch], verbose: int | str) -> None:
        self._batches, self._verbose = batches, verbose
        self.n_rows = 0
        self.y: NDArray[Any] | None = None
        self.weights: FloatArray | None = None
        self.target_name: Hashable | None = None
        self.checksums = _BatchChecksums()
        self.sparse_batches: list[Any] = []  # CSC arrays
        self.sparse_names: list[Hashable] | None = None  # their column names

    def __iter__(self) -> Iterator[tuple[ColumnView, BoolArray | None]]:
        y_batches: list[NDArray[Any] | None] = []
        weight_batches: list[NDArray[Any] | None] = []
        with track_items(self._verbose, None, "row", "reading") as advance_progress:
            for view, y, weights, target_name in self._batches:
                check_same_target_names(self.target_name, target_name)
                self.target_name = self.target_name or target_name
                self.checksums.add_batch(view)
                self.n_rows += view.n_rows
                check_shape((self.n_rows, view.n_columns), "X")
                # The user's iterator may overwrite its buffers with the next batch.
                y_batches.append(None if y is None else y.copy())
                weight_batches.append(None if weights is None else weights.copy())
                if view.to_csc:
                    if self.sparse_batches and view.names != self.sparse_names:
                        raise ValueError("The batches differ in their columns.")
                    self.sparse_batches.append(view.to_csc().copy())
                    self.sparse_names = view.names
                else:
                    yield view, None if weights is None else weights > 0
                advance_progress(view.n_rows)
        if not self.n_rows:
            raise ValueError("The batches have 0 rows while a minimum of 1 is required.")
        if 0 < len(self.sparse_batches) < len(y_batches):
            raise ValueError("Some batches are sparse, and others are not.")
        self.y = _concatenate_optional(y_batches, "y")
        weights = _concatenate_optional(weight_batches, "sample_weight")
        self.weights = check_weights(weights, self.n_rows)


def _concatenate_optional(batches: list[NDArray[Any] | None], name: str) -> NDArray[Any] | None:
    """Concatenate `batches`, or return None if all are None. Clears the list to free its memory."""
    arrays = [array for array in batches if array is not None]
    if 0 < len(arrays) < len(batches):
        raise ValueError(f"Some batches have {name}, and others do not.")
    batches.clear()
    return concatenate_batches(arrays, name) if arrays else None


def _verify_batches(batches: Iterator[_Batch], first_pass: _FirstPass) -> Iterator[ColumnView]:
    """Yield the features of a later pass. Raise ValueError if it differs from the first pass."""
    stop, checksums = 0, _BatchChecksums()
    for view, y, weights, _ in batches:
        start, stop = stop, stop + view.n_rows
        for actual, expected in ((y, first_pass.y), (weights, first_pass.weights)):
            if not _are_equal(actual, None if expected is None else expected[start:stop]):
                raise ValueError(BATCHES_CHANGED_MESSAGE)
        checksums.add_batch(view)
        yield view
    if checksums.by_column != first_pass.checksums.by_column:
        raise ValueError(BATCHES_CHANGED_MESSAGE)


def _are_equal(actual: NDArray[Any] | None, expected: NDArray[Any] | None) -> bool:
    """Compare two optional arrays. NaN in `actual` matches any value."""
    if actual is None or expected is None:
        return actual is expected
    if actual.shape != expected.shape:
        return False
    try:
        return bool(((actual == expected) | (actual != actual)).all())
    except TypeError:  # pandas.NA has no truth value
        raise ValueError("The target y contains missing values (None or NaN).") from None


def _stack_sparse_batches(matrices: list[Any], names: list[Hashable] | None) -> ColumnView:
    from scipy.sparse import vstack

    if len({matrix.shape[1] for matrix in matrices}) > 1:
        raise ValueError("The batches differ in their number of columns.")
    return replace(adapt_input(vstack(matrices, "csc")), names=names)
