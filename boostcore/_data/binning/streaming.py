"""Bin a dense table in several passes over its batches, with the same result as `in_memory`.

`Dataset.from_batches` and distributed training use this module. The first pass infers the schema,
the next few refine the value histograms, and the last maps the values to bins. In a cluster, each
worker passes its local batches, and all workers must make the same calls.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any

from boostcore._data.binning.bin_edges import add_batch, compute_edges
from boostcore._data.binning.binned_matrix import BinEdges, BinnedMatrix, allocate_bins, count_bins
from boostcore._data.binning.column_groups import create_thread_pool, map_column_groups
from boostcore._data.binning.in_memory import apply_bin_edges
from boostcore._data.binning.kernels.column_reader import ColumnReader
from boostcore._data.binning.value_histogram import ValueHistogram
from boostcore._data.config import ExecutionConfig
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._data.feature_schema.schema import Schema, resolve_categorical_flags
from boostcore._data.feature_schema.type_samples import extract_type_sample, merge_type_samples
from boostcore._data.inputs.column_view import ColumnView
from boostcore._data.inputs.columns import ColumnData
from boostcore._data.inputs.weights import quantize_weights
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._runtime.progress import track_items
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.speed import (
    MIN_VALUE_HISTOGRAMS_PER_PASS,
    VALUE_HISTOGRAM_BYTES,
    VALUE_HISTOGRAMS_PER_MESSAGE,
)
from boostcore._typing import BoolArray, FloatArray

BATCHES_CHANGED_MESSAGE = (
    "The batches changed between passes. Each pass must yield the same rows in the same order."
)


def infer_schema(
    batches: Iterable[tuple[ColumnView, BoolArray | None]],
    categorical_features: Any,
    context: DistributedContext,
) -> Schema:
    """Infer the features in one pass. The schema is empty if no worker has a batch.

    Each batch is paired with the mask of its rows of positive weight, or with None for all rows.
    """
    batches = iter(batches)
    first_batch = next(batches, None)
    headers = context.allgather(first_batch and (first_batch[0].names, first_batch[0].n_columns))
    column_names, n_columns = next(filter(None, headers), (None, 0))
    if not n_columns:
        return Schema((), False)
    has_names = column_names is not None
    names: Sequence[Hashable] = column_names or range(n_columns)
    untyped_schema = Schema(tuple(map(FeatureInfo, names)), has_names)
    flags = resolve_categorical_flags(categorical_features, names)

    def merge_samples(left: list[ColumnData], right: list[ColumnData]) -> list[ColumnData]:
        return [
            extract_type_sample(merge_type_samples(first, second, name), name, flag, None)
            for first, second, name, flag in zip(left, right, names, flags, strict=True)
        ]

    local_samples: list[ColumnData] | None = None
    for view, row_mask in chain([first_batch] if first_batch else [], batches):
        first_batch = None  # releases its memory
        if (view.names is not None, view.n_columns) != (has_names, n_columns):
            raise ValueError(
                f"The batches differ in their columns: {_describe_columns(column_names, n_columns)}"
                f" in the first, but {_describe_columns(view.names, view.n_columns)} in another."
            )
        column_indices = untyped_schema.locate_features(view, "A batch")
        samples = [
            extract_type_sample(view.get_column(index), name, flag, row_mask)
            for index, name, flag in zip(column_indices, names, flags, strict=True)
        ]
        local_samples = samples if local_samples is None else merge_samples(local_samples, samples)
    global_samples = reduce(merge_samples, filter(None, context.allgather(local_samples)))
    infer_feature = partial(FeatureInfo.from_column, row_mask=None)
    features = map(infer_feature, names, global_samples, flags, strict=True)
    return Schema(tuple(features), has_names)


def _describe_columns(names: list[Hashable] | None, n_columns: int) -> str:
    return f"{n_columns} without names" if names is None else f"{n_columns} named {names[:20]}"


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchSource:
    """The local batches of a table, which can be read repeatedly.

    Attributes
    ----------
    make_iterator : callable
        Starts a pass. Every pass must yield the same `n_rows` rows, in non-empty batches.
    start_time : float or None
        The `time.monotonic` value from which the delay of the progress bar is measured.
    name : str
        What error messages call a batch.
    """

    make_iterator: Callable[[], Iterable[ColumnView]]
    n_rows: int
    context: DistributedContext
    execution: ExecutionConfig
    start_time: float | None = None
    name: str = "A batch"

    def find_edges(
        self, schema: Schema, weights: FloatArray | None, max_bins: int, has_tail_bins: bool
    ) -> list[BinEdges]:
        """Return the edges of each feature, making passes until all histograms are complete."""
        quantized_weights = quantize_weights(weights, self.context)
        edges: list[BinEdges] = [None] * len(schema.features)
        numeric = [i for i, feature in enumerate(schema.features) if not feature.is_categorical]
        # For a short, wide table, all histograms together would be larger than the binned matrix
        # (one byte per element), so a pass covers only some of the features.
        matrix_bytes = len(numeric) * self.context.allreduce_count(self.n_rows)
        max_histograms = max(MIN_VALUE_HISTOGRAMS_PER_PASS, matrix_bytes // VALUE_HISTOGRAM_BYTES)
        for start in range(0, len(numeric), max_histograms):
            pending = {
                i: ValueHistogram(max_bins, has_tail_bins)
                for i in numeric[start : start + max_histograms]
            }
            first_checksums: dict[int, int] = {}
            while pending:
                self._fill_histograms(pending, schema, quantized_weights)
                for i, histogram in list(pending.items()):
                    if first_checksums.setdefault(i, histogram.checksum) != histogram.checksum:
                        raise ValueError(BATCHES_CHANGED_MESSAGE)
                    if not histogram.refine_buckets():
                        edges[i] = compute_edges(pending.pop(i))
        return edges

    def apply_edges(self, schema: Schema, edges: list[BinEdges]) -> BinnedMatrix:
        """Bin the local rows in one pass."""
        n_bins = map(count_bins, schema.features, edges, strict=True)
        bins: list[Any] = [allocate_bins(self.n_rows, bin_count) for bin_count in n_bins]
        batch_execution = ExecutionConfig(n_jobs=self.execution.n_jobs)  # no progress bar per batch
        for view, column_indices, rows in self._iter_batches(schema, "binning"):
            batch = apply_bin_edges(view, column_indices, schema, edges, batch_execution)
            for column, batch_column in zip(bins, batch.bins, strict=True):
                column[rows] = batch_column
        return BinnedMatrix(schema, edges, bins, self.n_rows)

    def _fill_histograms(
        self, histograms: dict[int, ValueHistogram], schema: Schema, weights: FloatArray | None
    ) -> None:
        """Make one pass for `histograms`, keyed by feature index, and reduce them over workers."""

        def add_group(
            view: ColumnView,
            column_indices: list[int],
            batch_weights: FloatArray | None,
            group: list[int],
            nested_pool: ThreadPool,
        ) -> None:
            columns = [
                schema.features[i].encode_column(view.get_column(column_indices[i])) for i in group
            ]
            reader = ColumnReader(columns, view.n_rows, nested_pool)
            add_batch([histograms[i] for i in group], reader, batch_weights)

        for view, column_indices, rows in self._iter_batches(schema, "choosing bins"):
            batch_weights = None if weights is None else weights[rows]
            process_group = partial(add_group, view, column_indices, batch_weights)
            with create_thread_pool(view, len(histograms), self.execution.n_jobs) as thread_pool:
                map_column_groups(view, list(histograms), thread_pool, process_group)
        self.context.allreduce_states(
            list(histograms.values()),
            ValueHistogram.get_pass_statistics,
            ValueHistogram.set_pass_statistics,
            VALUE_HISTOGRAMS_PER_MESSAGE,
        )

    def _iter_batches(
        self, schema: Schema, title: str
    ) -> Iterator[tuple[ColumnView, list[int], slice]]:
        """Yield each batch, the column index of each feature in it, and its range of local rows."""
        stop, verbose = 0, self.execution.verbose
        with track_items(verbose, self.n_rows, "row", title, self.start_time) as advance_progress:
            for view in self.make_iterator():
                start, stop = stop, stop + view.n_rows
                if stop > self.n_rows:
                    break
                yield view, schema.locate_features(view, self.name), slice(start, stop)
                advance_progress(view.n_rows)
        if stop != self.n_rows:
            raise ValueError(BATCHES_CHANGED_MESSAGE)
