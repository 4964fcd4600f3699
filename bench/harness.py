"""Time fits and calls, measure peak memory, and print the results."""

import ctypes
import multiprocessing
import os
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from bench.datasets import DatasetSpec, TrainTestSplit, load_dataset

WARM_UP_ROWS = 300
HISTOGRAM_POOL_BYTES = 256 * 2**20

type Predictor = Callable[[Any], np.ndarray]
type FitFunction = Callable[[TrainTestSplit, int], Predictor]  # takes the data and a thread count


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The command-line options."""

    data_directory: Path | None
    n_threads: int
    case_filters: Sequence[str]
    budget_seconds: float
    n_rows: int | None
    chart_path: Path | None
    baseline_directory: Path | None
    table_set: str
    n_splits: int
    cache_path: Path | None
    chimeraboost_python: Path | None

    def is_selected(self, label: str, spec: DatasetSpec | None = None) -> bool:
        """Return whether the case matches `case_filters`, and its table is available."""
        has_data = spec is None or spec.shape is not None or self.data_directory is not None
        return has_data and any(text in label for text in self.case_filters or [""])

    def select_datasets(self, specs: Iterable[DatasetSpec]) -> list[DatasetSpec]:
        return [spec for spec in specs if self.is_selected(spec.name, spec)]


@dataclass(frozen=True, slots=True)
class Measurement:
    fit_seconds: float
    predict_seconds: float
    test_loss: float
    peak_bytes: float


@dataclass(frozen=True, slots=True)
class BenchmarkCase:
    """The first of `libraries` is boostcore; the second is the reference for loss and memory."""

    label: str
    dataset: DatasetSpec
    libraries: Mapping[str, FitFunction]
    transform: Callable[[TrainTestSplit], TrainTestSplit] | None = None


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*values: object) -> None:
    """Print a row of a Markdown table, with three significant digits for floats."""
    texts = (f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)
    print("|", " | ".join(texts), "|", flush=True)


def print_speedups(name: str, speedups: Sequence[float]) -> None:
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(f"\n{name}: geometric mean {mean:.2f}x, minimum {min(speedups):.2f}x", flush=True)


def format_times(times: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in times.items())


def time_call[T](function: Callable[[], T]) -> tuple[float, T]:
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def time_alternately(
    calls: Mapping[str, Callable[[], object]], n_repeats: int = 3, min_seconds: float = 0.3
) -> dict[str, float]:
    """Return each call's seconds: the minimum over repeats of the median over `min_seconds`."""
    best_seconds = dict.fromkeys(calls, np.inf)
    for _ in range(n_repeats):
        for name, call in calls.items():
            time.sleep(0.05)  # until the previous library's threads stop spinning
            deadline, samples = time.perf_counter() + min_seconds, []
            while not samples or time.perf_counter() < deadline:
                samples.append(time_call(call)[0])
            best_seconds[name] = min(best_seconds[name], statistics.median(samples))
    return best_seconds


_child_function: Callable[[], Any]


def _call_child_function() -> Any:
    warnings.simplefilter("ignore")
    return _child_function()


def run_in_child[T](function: Callable[[], T]) -> T:
    """Call `function` in a forked process, which inherits its data without pickling."""
    global _child_function
    _child_function = function
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        return executor.submit(_call_child_function).result()


def read_memory_status(field: str) -> int:
    """Return a field of /proc/self/status, such as VmHWM (peak resident memory), in bytes."""
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def compute_memory_bound(n_rows: int, n_columns: int, n_outputs: int = 1) -> int:
    """Return the documented bound on a fit's bytes, without the histogram pool."""
    return n_rows * (2 * n_columns + 32 + 16 * n_outputs)


def _compute_test_loss(data: TrainTestSplit, predictions: np.ndarray) -> float:
    """Return squared error for regression, log loss for probabilities, error rate for labels."""
    if data.metric:
        return data.metric(predictions)
    if not data.n_classes:
        return np.mean((data.y_test - predictions) ** 2)
    if predictions.dtype.kind == "f":
        return log_loss(data.y_test, predictions)
    return np.mean(data.y_test != predictions)


def measure_fit(
    fit: FitFunction,
    data: TrainTestSplit,
    n_threads: int,
    min_seconds: float = 1.0,
    warm_up: bool = True,
) -> Measurement:
    """Repeat a fit for `min_seconds` in a child process on `n_threads` cores; keep the fastest."""

    def measure_in_child() -> Measurement:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:n_threads])
        if warm_up:
            fit(data.slice_training_rows(slice(WARM_UP_ROWS)), n_threads)
        ctypes.CDLL(None).malloc_trim(0)  # otherwise the fit reuses freed pages, uncounted
        Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
        initial_bytes = read_memory_status("VmRSS")
        seconds, predict = time_call(lambda: fit(data, n_threads))
        samples, peak_bytes = [seconds], read_memory_status("VmHWM") - initial_bytes
        while sum(samples) < min_seconds:
            seconds, predict = time_call(lambda: fit(data, n_threads))
            samples.append(seconds)
        predict_seconds, predictions = time_call(lambda: predict(data.X_test))
        test_loss = float(_compute_test_loss(data, predictions))
        return Measurement(min(samples), predict_seconds, test_loss, peak_bytes)

    return run_in_child(measure_in_child)


def _measure_case(
    case: BenchmarkCase, options: Options, max_seeds: int, min_seconds: float
) -> dict[str, Measurement]:
    """Return each library's median times and memory, and its mean loss, over the seeds."""
    runs: dict[str, list[Measurement]] = {name: [] for name in case.libraries}
    for seed in range(max_seeds):
        data = load_dataset(case.dataset, options.data_directory, seed)
        data = case.transform(data) if case.transform else data
        for name, fit in case.libraries.items():
            runs[name].append(measure_fit(fit, data, options.n_threads, min_seconds))
        total_seconds = [sum(run.fit_seconds for run in samples) for samples in runs.values()]
        if max(total_seconds) >= options.budget_seconds:
            break
    return {
        name: Measurement(
            statistics.median(run.fit_seconds for run in samples),
            statistics.median(run.predict_seconds for run in samples),
            statistics.mean(run.test_loss for run in samples),
            statistics.median(run.peak_bytes for run in samples),
        )
        for name, samples in runs.items()
    }


def run_cases(
    cases: Iterable[BenchmarkCase], options: Options, max_seeds: int = 10, min_seconds: float = 0.2
) -> dict[str, dict[str, Measurement]]:
    """Measure the selected cases, print a row for each, and return the results by label."""
    print_header(
        "Case", "Fit, s", "Others, s", "Fit speedup", "Predict speedup", "Test loss", "Peak MB"
    )
    results, fit_speedups, predict_speedups = {}, [], []
    for case in cases:
        if not options.is_selected(case.label, case.dataset):
            continue
        results[case.label] = _measure_case(case, options, max_seeds, min_seconds)
        (_, actual), *baselines = results[case.label].items()
        reference = baselines[0][1]
        baseline_seconds = {name: run.fit_seconds for name, run in baselines}
        fit_speedups.append(min(baseline_seconds.values()) / actual.fit_seconds)
        predict_speedups.append(reference.predict_seconds / actual.predict_seconds)
        print_row(
            case.label,
            actual.fit_seconds,
            format_times(baseline_seconds),
            fit_speedups[-1],
            predict_speedups[-1],
            f"{actual.test_loss:.4g} / {reference.test_loss:.4g}",
            " / ".join(f"{run.peak_bytes / 1e6:.0f}" for run in results[case.label].values()),
        )
    print_speedups("Fit", fit_speedups)
    print_speedups("Predict", predict_speedups)
    return results
