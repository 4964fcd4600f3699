"""How boostcore's fit time depends on threads, on competing processes and on rows."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import boostcore
from bench.datasets import generate_table, load_dataset, make_spec
from bench.harness import (
    Options,
    compute_memory_bound,
    measure_fit,
    print_header,
    print_row,
    time_call,
)
from bench.libraries import fit_boostcore

N_COLUMNS = 28
make_plain_booster = partial(boostcore.GradientBoostingClassifier, preset="plain")
JOBS = [
    ("boosting", make_plain_booster(n_estimators=30), 2_000_000),
    ("boosting", make_plain_booster(n_estimators=500), 20_000),
    ("defaults", boostcore.GradientBoostingClassifier(), 20_000),
    ("AdaBoost", boostcore.AdaBoostClassifier(n_estimators=100), 1_000_000),
    ("forest", boostcore.RandomForestClassifier(30), 100_000),
]


def iter_jobs(options: Options) -> Iterator[tuple[str, Any, np.ndarray, np.ndarray]]:
    for name, estimator, n_rows in JOBS:
        if options.is_selected(label := f"{name}, {n_rows:,} rows"):
            yield label, estimator, *generate_table(n_rows, N_COLUMNS, 0)


def time_fit(
    estimator: Any, X: np.ndarray, y: np.ndarray, n_jobs: int, n_repeats: int = 2
) -> float:
    fit = partial(clone(estimator).set_params(n_jobs=n_jobs).fit, X, y)
    return min(time_call(fit)[0] for _ in range(n_repeats))


def run_threads(options: Options) -> None:
    """Print the speedup over one thread, at powers of two up to `--threads`."""
    max_threads = max(options.n_threads, 2)
    thread_counts = sorted({2**i for i in range(1, max_threads.bit_length())} | {max_threads})
    print_header("Job", "1 thread, s", *(f"{n} threads" for n in thread_counts), "Serial fraction")
    for label, estimator, X, y in iter_jobs(options):
        serial_seconds = time_fit(estimator, X, y, 1)
        speedups = [serial_seconds / time_fit(estimator, X, y, n) for n in thread_counts]
        # Amdahl's law, solved for the serial fraction at the largest thread count.
        serial_fraction = max((max_threads / speedups[-1] - 1) / (max_threads - 1), 0)
        print_row(label, serial_seconds, *speedups, f"{serial_fraction:.2f}")


@contextmanager
def occupy_cores(n_cores: int) -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    processes = [subprocess.Popen(command) for _ in range(n_cores)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def run_contention(options: Options) -> None:
    """Print fit times relative to an idle machine. `--threads` must be its number of cores."""
    n_threads = options.n_threads
    print_header("Job", "Seconds", "4 threads per core", "Cores occupied", "In a grid search")
    for label, estimator, X, y in iter_jobs(options):
        idle_seconds = time_fit(estimator, X, y, n_threads)
        oversubscribed_seconds = time_fit(estimator, X, y, 4 * n_threads)
        with occupy_cores(n_threads):
            occupied_seconds = time_fit(estimator, X, y, n_threads, n_repeats=1)
        # Two concurrent fits, each on all rows and with all threads.
        folds = [(np.arange(len(y)), np.arange(100))]
        grid = {"random_state": [0, 1], "n_jobs": [n_threads]}
        search = GridSearchCV(estimator, grid, n_jobs=2, cv=folds, refit=False)
        search_seconds = min(search.fit(X, y).cv_results_["mean_fit_time"].mean() for _ in range(2))
        contended_seconds = (oversubscribed_seconds, occupied_seconds, search_seconds)
        print_row(label, idle_seconds, *(seconds / idle_seconds for seconds in contended_seconds))


def run_rows(options: Options) -> None:
    print_header("Table", "Seconds", "µs per row", "Peak MB", "Bound without the pool, MB")
    specs = [make_spec(n_rows, N_COLUMNS) for n_rows in (1_000_000, 3_000_000, 10_000_000)]
    for spec in options.select_datasets(specs):
        run = measure_fit(fit_boostcore, load_dataset(spec, None), options.n_threads)
        print_row(
            spec.name,
            run.fit_seconds,
            run.fit_seconds / spec.shape[0] * 1e6,
            f"{run.peak_bytes / 1e6:.0f}",
            f"{compute_memory_bound(*spec.shape) / 1e6:.0f}",
        )


SECTIONS = {"threads": run_threads, "contention": run_contention, "rows": run_rows}
