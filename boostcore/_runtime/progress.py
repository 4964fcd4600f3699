"""Report the progress of long operations, as the `verbose` parameter requests.

An integer `verbose` prints a line every `verbose` steps, and 0 prints nothing. "auto" shows a
progress bar, but only in an interactive session and after `PROGRESS_BAR_DELAY_SECONDS`.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import Any

# Receives the total number of completed steps, and the current metric values by name.
type ProgressCallback = Callable[[int, Mapping[str, float]], None]

# Shorter operations show no progress bar.
PROGRESS_BAR_DELAY_SECONDS = 2.0


def _format_metrics(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.6g}" for name, value in metrics.items())


def is_interactive() -> bool:
    """Return whether the process runs in a notebook, or its stderr is a terminal."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def track_steps(
    verbose: int | str,
    n_steps: int | None,
    unit: str = "round",
    title: str | None = None,
    start_time: float | None = None,
) -> Iterator[ProgressCallback]:
    """Yield a callback that reports a completed step. It is not thread-safe.

    Parameters
    ----------
    verbose : int or "auto"
        See the module docstring.
    n_steps : int or None
        Total number of steps, if known.
    unit : str, default="round"
        Name of one step.
    title : str, optional
        Label of the progress bar.
    start_time : float, optional
        The `time.monotonic()` value at which the operation began. By default, now.
    """
    shows_bar = isinstance(verbose, str) and is_interactive()
    bar_start_time = (start_time or time.monotonic()) + PROGRESS_BAR_DELAY_SECONDS
    bar: Any = None

    def report_progress(n_completed: int, metrics: Mapping[str, float]) -> None:
        nonlocal bar
        if not isinstance(verbose, str):
            if verbose and n_completed % verbose == 0:
                print(f"{unit} {n_completed}: {_format_metrics(metrics) or 'done'}", flush=True)
        elif shows_bar and time.monotonic() >= bar_start_time:
            # A narrow terminal truncates the line, so the validation metrics come first.
            names = sorted(metrics, key=lambda name: "valid" not in name)
            postfix = _format_metrics({name: metrics[name] for name in names})
            if bar is None:
                from tqdm import tqdm

                bar = tqdm(
                    desc=title,
                    total=n_steps,
                    initial=n_completed,
                    leave=False,
                    miniters=0,  # the metrics may change while the number of steps does not
                    unit=unit,
                    unit_scale=unit == "row",
                    postfix=postfix,
                )
            bar.set_postfix_str(postfix, refresh=False)
            bar.update(n_completed - bar.n)

    try:
        yield report_progress
    finally:
        if bar is not None:
            bar.close()


@contextmanager
def track_items(
    verbose: int | str, n_steps: int | None, unit: str, title: str, start_time: float | None = None
) -> Iterator[Callable[[int], None]]:
    """Yield a thread-safe callback that adds its argument to the number of completed steps.

    The parameters are those of `track_steps`, but an integer `verbose` prints nothing.
    """
    lock, n_completed = Lock(), 0

    def add_progress(n_new_steps: int) -> None:
        nonlocal n_completed
        with lock:
            n_completed += n_new_steps
            report_progress(n_completed, {})

    bar_verbose = verbose if isinstance(verbose, str) else 0
    with track_steps(bar_verbose, n_steps, unit, title, start_time) as report_progress:
        yield add_progress
