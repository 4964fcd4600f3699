"""The installed boostcore against another build of it, to detect a change in speed."""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from bench.datasets import STANDARD_DATASETS, DatasetSpec, TrainTestSplit, load_dataset, make_spec
from bench.harness import (
    WARM_UP_ROWS,
    FitFunction,
    Options,
    Predictor,
    print_header,
    print_row,
    print_speedups,
    run_in_child,
    time_alternately,
)
from bench.libraries import LibraryParams, fit_boostcore

N_REPEATS = 3


def fit_with_defaults(family: str, data: TrainTestSplit, n_threads: int) -> Predictor:
    estimator_class = getattr(import_module("boostcore"), family + data.estimator_suffix)
    return estimator_class(n_jobs=n_threads).fit(data.X, data.y).predict


CASES: list[tuple[str, DatasetSpec, FitFunction]] = [
    *(
        (
            "plain boosting",
            spec,
            partial(fit_boostcore, params=LibraryParams(n_leaves=spec.n_leaves)),
        )
        for spec in [make_spec(300, 28), *STANDARD_DATASETS]
    ),
    *(
        (family, spec, partial(fit_with_defaults, family))
        for family in ("GradientBoosting", "AdaBoost", "RandomForest", "ExtraTrees")
        for spec in (make_spec(300, 28), make_spec(10_000, 20, 0), DatasetSpec("adult"))
    ),
]


def time_build(
    directory: Path | None, fit: FitFunction, data: TrainTestSplit, n_threads: int
) -> list[float]:
    """Return the seconds to fit, to predict the test set and to predict one row.

    It must run in a child process, because it replaces the imported package.
    """
    for name in [name for name in sys.modules if name.partition(".")[0] == "boostcore"]:
        del sys.modules[name]
    if directory:
        sys.path.insert(0, str(directory))
    fit(data.slice_training_rows(slice(WARM_UP_ROWS)), n_threads)  # imports the modules
    predictors = []
    seconds = time_alternately({"fit": lambda: predictors.append(fit(data, n_threads))}, 1)
    predict = predictors[-1]
    calls = {"batch": partial(predict, data.X_test), "row": partial(predict, data.X_test[:1])}
    return list((seconds | time_alternately(calls, 1, 0.1)).values())


def run_versions(options: Options) -> None:
    """Print the baseline build's time divided by the installed build's."""
    directory = options.baseline_directory
    if not (directory and (directory / "boostcore").is_dir()):
        sys.exit("--baseline must name a directory that contains a built boostcore package.")
    names, rows = ("Fit", "Predict", "Predict one row"), []
    print_header("Case", "Fit, s", *(f"{name} speedup" for name in names))
    for method, spec, fit in CASES:
        if not options.is_selected(label := f"{method}, {spec.name}", spec):
            continue
        data = load_dataset(spec, options.data_directory)
        samples = {None: [], directory: []}
        for _ in range(N_REPEATS):
            for build, runs in samples.items():
                runs.append(run_in_child(partial(time_build, build, fit, data, options.n_threads)))
        actual, baseline = (np.min(runs, axis=0) for runs in samples.values())
        rows.append(baseline / actual)
        print_row(label, actual[0], *rows[-1])
    for name, speedups in zip(names, zip(*rows, strict=True), strict=False):
        print_speedups(name, speedups)


SECTIONS = {"versions": run_versions}
