"""Run the independent fits of an ensemble without oversubscribing the CPU."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sklearn.utils.parallel import Parallel, delayed

from boostcore._runtime.parallel_policy import limit_threads, resolve_n_threads
from boostcore._runtime.progress import track_steps
from boostcore._thresholds.speed import JOBLIB_STARTUP_SECONDS


class FitTask(NamedTuple):
    """The call `function(estimator, *arguments)`. All three must be picklable."""

    function: Callable[..., Any]
    estimator: Any
    arguments: tuple[Any, ...]

    def __call__(self) -> Any:
        return self.function(self.estimator, *self.arguments)


def run_fit_tasks(tasks: Sequence[FitTask], n_jobs: int | None, verbose: int | str) -> list[Any]:
    """Run the tasks, and return their results in the order of `tasks`.

    boostcore's estimators are multithreaded, so they run sequentially in this process. The other
    tasks go to joblib: immediately if `n_jobs` is set, and otherwise as soon as the mean duration
    of the finished ones predicts that starting worker processes saves time.
    """
    results: dict[int, Any] = {}
    is_multithreaded = [getattr(task.estimator, "_is_multithreaded", False) for task in tasks]
    third_party_indices = [index for index, flag in enumerate(is_multithreaded) if not flag]
    n_processes = resolve_n_threads(n_jobs, len(third_party_indices))
    elapsed_seconds, n_timed = 0.0, 0
    with track_steps(verbose, len(tasks), "fit") as report_progress, limit_threads(n_jobs):
        for index, task in enumerate(tasks):
            if is_multithreaded[index]:
                results[index] = task()
                report_progress(len(results), {})
        for index in third_party_indices:
            n_remaining = len(third_party_indices) - n_timed
            # Two processes save half of the remaining time, which must exceed their start-up.
            is_slow = elapsed_seconds * n_remaining > 2 * JOBLIB_STARTUP_SECONDS * n_timed
            if min(n_processes, n_remaining) > 1 and (n_jobs is not None or is_slow):
                break
            start_time = time.monotonic()
            results[index] = tasks[index]()
            elapsed_seconds += time.monotonic() - start_time
            n_timed += 1
            report_progress(len(results), {})
        if remaining_indices := third_party_indices[n_timed:]:
            calls = (
                delayed(tasks[index].function)(tasks[index].estimator, *tasks[index].arguments)
                for index in remaining_indices
            )
            results.update(zip(remaining_indices, Parallel(n_processes)(calls), strict=True))
            report_progress(len(results), {})
    return [results[index] for index in range(len(tasks))]
