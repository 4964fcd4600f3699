"""Divide the columns of a table among threads, for in-memory and streaming binning.

A "column group" is a list of feature indices that one task reads together.
"""

from collections.abc import Callable

from boostcore._data.binning.bin_edges import MAX_GROUP_COLUMNS
from boostcore._data.inputs.column_view import ColumnView
from boostcore._runtime.parallel_policy import resolve_n_threads
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._thresholds.speed import (
    BINNING_ELEMENTS_PER_SPARSE_ENTRY,
    BINNING_ELEMENTS_PER_THREAD,
    MIN_PARALLEL_BINNING_COLUMNS,
    MIN_PARALLEL_BINNING_ROWS,
    MIN_ROW_MAJOR_GROUP_COLUMNS,
)


def create_thread_pool(view: ColumnView, n_columns: int, n_jobs: int | None) -> ThreadPool:
    """Return a pool with as many threads as binning `n_columns` columns of `view` can use."""
    n_elements = view.n_rows * n_columns
    if view.n_rows < MIN_PARALLEL_BINNING_ROWS and n_columns < MIN_PARALLEL_BINNING_COLUMNS:
        n_elements = 0
    if view.to_csc:
        n_elements = BINNING_ELEMENTS_PER_SPARSE_ENTRY * view.to_csc().nnz
    max_useful_threads = min(n_columns, n_elements / BINNING_ELEMENTS_PER_THREAD)
    return ThreadPool(resolve_n_threads(n_jobs, max_useful_threads))


def map_column_groups(
    view: ColumnView,
    columns: list[int],
    thread_pool: ThreadPool,
    process_group: Callable[[list[int], ThreadPool], None],
) -> None:
    """Split `columns` into groups, and call `process_group(group, nested_pool)` in parallel.

    `nested_pool` is a serial pool through which a task detects Ctrl-C or another task's failure.
    """
    # A task holds a converted copy of each of its columns, so long columns form small groups.
    group_size = min(BINNING_ELEMENTS_PER_THREAD // view.n_rows + 1, MAX_GROUP_COLUMNS)
    if view.is_row_major:
        group_size = max(group_size, MIN_ROW_MAJOR_GROUP_COLUMNS)
    groups = split_columns(columns, _divide_ceil(len(columns), group_size), thread_pool.n_threads)
    thread_pool.map_indices(
        lambda index: process_group(groups[index], ThreadPool(1, thread_pool)), len(groups)
    )


def split_columns(columns: list[int], min_groups: int, n_threads: int) -> list[list[int]]:
    """Split `columns` evenly into at least `min_groups` groups, or into single columns if fewer.

    The number of groups is rounded up to a multiple of `n_threads`, to balance the load.
    """
    n_columns = len(columns)
    n_groups = min(n_columns, _divide_ceil(min_groups, n_threads) * n_threads)
    return [
        columns[n_columns * i // n_groups : n_columns * (i + 1) // n_groups]
        for i in range(n_groups)
    ]


def _divide_ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
