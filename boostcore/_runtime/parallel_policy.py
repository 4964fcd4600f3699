"""Resolve the `n_jobs` parameter to the number of threads of a `ThreadPool`."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path

from boostcore._thresholds.speed import MAX_THREADS_PER_POOL

_CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
# cgroup v2 stores the CPU quota and its period in one file, and cgroup v1 in two.
_CGROUP_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
_thread_limit: ContextVar[int] = ContextVar("thread_limit", default=MAX_THREADS_PER_POOL)


@cache
def _read_cgroup_core_limit(cgroup_directory: Path) -> int:
    """Return the container's CPU quota in cores, or `MAX_THREADS_PER_POOL` if it has none."""
    for file_names in _CGROUP_QUOTA_FILES:
        paths = [cgroup_directory / name for name in file_names]
        if all(os.access(path, os.R_OK) for path in paths):
            quota, period = " ".join(path.read_text() for path in paths).split()
            if quota.isdigit():  # "max" and "-1" mean unlimited
                return math.ceil(int(quota) / int(period))
    return MAX_THREADS_PER_POOL


def count_usable_cores() -> int:
    """Return the number of cores that CPU affinity, the cgroup quota and OMP_NUM_THREADS allow."""
    n_cores = os.process_cpu_count() or 1
    # The variable may list one count per nesting level; the first is the outermost.
    omp_num_threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if omp_num_threads.isdigit() and int(omp_num_threads) > 0:
        n_cores = min(n_cores, int(omp_num_threads))
    return min(n_cores, _read_cgroup_core_limit(_CGROUP_DIRECTORY))


def resolve_n_threads(n_jobs: int | None, max_useful_threads: float) -> int:
    """Return the number of threads for an operation, which is at least 1.

    Parameters
    ----------
    n_jobs : int or None
        The requested number. None and -1 mean all usable cores, -2 all but one, and so on.
    max_useful_threads : float
        The number beyond which the operation is too small to gain from another thread.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if max_useful_threads < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = count_usable_cores() + 1 + int(n_jobs or -1)
    return max(1, int(min(int(n_jobs), max_useful_threads, _thread_limit.get())))


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Cap `resolve_n_threads` at `n_jobs` inside the block; None keeps the current cap.

    An ensemble uses this to impose its `n_jobs` on its base estimators.
    """
    limit = _thread_limit.get() if n_jobs is None else resolve_n_threads(n_jobs, math.inf)
    with _thread_limit.set(limit):
        yield
