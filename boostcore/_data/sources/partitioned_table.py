"""`PartitionedTable`: the X that each worker of a cluster passes to the trainer."""

from collections.abc import Hashable, Iterator
from typing import Any, override

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.binning.streaming import BatchSource, infer_schema
from boostcore._data.config import BinningConfig, ExecutionConfig, resolve_max_bins
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.inputs.adapt_input import adapt_input
from boostcore._data.sources.table_source import TableSource
from boostcore._distributed.distributed_context import DistributedContext
from boostcore._typing import FloatArray


class PartitionedTable(TableSource):
    """One worker's partitions of a distributed table.

    All workers must call `fit_bins` together. Each receives its rows of the matrix that binning the
    entire table in memory would give.

    Attributes
    ----------
    partitions : list
        Non-empty dense arrays or data frames, in global row order. The list may be empty.
    context : DistributedContext
    target_name : hashable or None
        The name of y, which a worker without partitions cannot obtain from its local y.
    """

    def __init__(
        self, partitions: list[Any], context: DistributedContext, target_name: Hashable | None
    ) -> None:
        self.partitions, self.context, self.target_name = partitions, context, target_name

    @property
    @override
    def n_rows(self) -> int:
        return sum(map(len, self.partitions))

    @override
    def resolve_targets(self, y: Any, sample_weight: Any) -> tuple[Any, Any, Hashable | None]:
        return y, sample_weight, self.target_name

    @override
    def fit_bins(
        self,
        weights: FloatArray | None,
        binning: BinningConfig,
        execution: ExecutionConfig,
        schema: Schema | None = None,
    ) -> BinnedMatrix:
        max_bins = resolve_max_bins(binning.max_bins)
        if schema is None:
            batches = (
                (adapt_input(partition), None if weights is None else weights[rows] > 0)
                for partition, rows in self.iter_partitions()
            )
            schema = infer_schema(batches, binning.categorical_features, self.context)
        source = self._make_batch_source(execution, "X")
        edges = source.find_edges(schema, weights, max_bins, binning.has_tail_bins)
        return source.apply_edges(schema, edges)

    @override
    def apply_bins(
        self, reference: BinnedMatrix, execution: ExecutionConfig, name: str = "X_val"
    ) -> BinnedMatrix:
        source = self._make_batch_source(execution, name)
        return source.apply_edges(reference.schema, reference.edges)

    @override
    def iter_partitions(self) -> Iterator[tuple[Any, slice]]:
        stop = 0
        for partition in self.partitions:
            start, stop = stop, stop + len(partition)
            yield partition, slice(start, stop)

    @override
    def take_input_rows(self, rows: Any) -> None:
        return None

    def _make_batch_source(self, execution: ExecutionConfig, name: str) -> BatchSource:
        return BatchSource(
            make_iterator=lambda: (adapt_input(partition, name) for partition in self.partitions),
            n_rows=self.n_rows,
            context=self.context,
            execution=execution,
            name=name,
        )
