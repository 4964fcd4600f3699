"""Build Dask graphs that apply a fitted in-memory estimator to each partition of X."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from boostcore._data.inputs.column_view import ColumnView
from boostcore._data.inputs.targets import concatenate_batches
from boostcore._training.boosting.worker_inputs import check_partition
from boostcore._typing import FloatArray
from boostcore.dask.partitions import (
    RowArguments,
    align_arguments,
    check_partition_counts,
    is_partitioned,
)


def predict_lazily(estimator: Any, method_name: str, X: Any, offset: Any = None) -> Any:
    """Return the result of a prediction method of `estimator`, as a Dask array chunked like `X`."""
    arguments = align_arguments({"X": X, "offset": offset})
    empty_result = _make_empty_result(estimator, method_name)
    results = _map_partitions(partial(_predict_partition, method_name), estimator, arguments)
    # A data frame's partition sizes are unknown until it is computed.
    row_counts = arguments["X"].chunks[0] if hasattr(X, "chunks") else [np.nan] * len(results)
    chunks = [
        da.from_delayed(result, (n_rows, *empty_result.shape[1:]), meta=empty_result)
        for result, n_rows in zip(results, row_counts, strict=True)
    ]
    return da.concatenate(chunks, allow_unknown_chunksizes=True)


def collect_raw_scores(
    estimator: Any, X: Any, arguments: RowArguments
) -> tuple[FloatArray, RowArguments]:
    """Return the raw scores of `X`, and the other per-row `arguments`, as in-memory arrays."""
    aligned = align_arguments({"X": X, **arguments})
    partitions = dask.compute(*_map_partitions(_score_partition, estimator, aligned))
    arrays = {
        name: concatenate_batches([partition[name] for partition in partitions], name)
        for name in partitions[0]
    }
    return arrays.pop("X"), arrays


def _map_partitions(
    function: Callable[[Any, int, RowArguments], object], estimator: Any, arguments: RowArguments
) -> list[Any]:
    """Return a delayed `function(estimator, partition_index, partition)` for each partition."""
    X, delayed_estimator = arguments["X"], dask.delayed(estimator, traverse=False)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, not {X.ndim}.")
    # Check the columns now, with a view of no rows, instead of when the graph is computed.
    names = list(X.columns) if hasattr(X, "columns") else None
    estimator.model_.schema.locate_features(ColumnView(0, X.shape[1], names, NotImplemented))
    return [
        dask.delayed(function)(delayed_estimator, index, partition)
        for index, partition in enumerate(_zip_partitions(arguments))
    ]


def _zip_partitions(arguments: RowArguments) -> list[Any]:
    """Return a delayed `RowArguments` for each partition."""
    values = arguments.values()
    if len(values) > 1 and all(isinstance(value, dd.DataFrame | dd.Series) for value in values):
        # Converted separately, each frame would rerun a shuffle that they have in common, and could
        # get a different row order. One `map_partitions` call keeps them in one graph.
        packed = dd.map_partitions(
            _pack_partition, *values, names=list(arguments), meta=pd.Series(dtype=object)
        )
        return list(map(dask.delayed(_unpack_partition), packed.to_delayed()))
    partitions = {
        name: np.ravel(value.to_delayed(optimize_graph=len(arguments) == 1)).tolist()
        if is_partitioned(value)
        else [value]
        for name, value in arguments.items()
    }
    check_partition_counts({name: len(delayed) for name, delayed in partitions.items()})
    return [
        dask.delayed(dict(zip(partitions, partition_values, strict=True)))
        for partition_values in zip(*partitions.values(), strict=True)
    ]


def _pack_partition(*values: Any, names: list[str]) -> Any:
    """Wrap one partition's arguments in a series, which `map_partitions` requires as a result."""
    series = pd.Series([None], dtype=object)
    series.iat[0] = dict(zip(names, values, strict=True))
    return series


def _unpack_partition(series: Any) -> RowArguments:
    return series.iat[0]


def _predict_partition(
    method_name: str, estimator: Any, partition_index: int, partition: RowArguments
) -> NDArray[Any]:
    check_partition(partition_index, partition, "")
    if partition["X"].shape[0]:
        return getattr(estimator, method_name)(**partition)
    return _make_empty_result(estimator, method_name)


def _make_empty_result(estimator: Any, method_name: str) -> NDArray[Any]:
    """Return an array of zero rows with the dtype and other dimensions of the method's results."""
    missing_row = np.full((1, estimator.n_features_in_), np.nan)
    return getattr(estimator, method_name)(missing_row)[:0]


def _score_partition(estimator: Any, partition_index: int, partition: RowArguments) -> RowArguments:
    """Return the partition's arguments as arrays, with raw scores for X and the offset."""
    check_partition(partition_index, partition, "")
    inputs = {name: value for name, value in partition.items() if name in ("X", "offset")}
    scores = _predict_partition("_predict_raw", estimator, partition_index, inputs)
    arguments = {name: np.asarray(value) for name, value in partition.items() if name not in inputs}
    return {"X": scores, **arguments}
