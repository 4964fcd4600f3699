"""Every estimator and operation on tables of unusual shape, against the fastest other library.

Each entry is the other library's time divided by boostcore's: first with the widest instruction set
that the CPU has, then with AVX2.
"""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import sklearn.ensemble  # noqa: F401  (keeps the import out of the first operation's time)

from bench.datasets import TrainTestSplit
from bench.harness import Options, print_header, print_row, run_in_child
from bench.synthetic_shapes import SHAPES, ShapeSpec
from bench.workflows import Workflow, run_boostcore, run_ensembles, run_hessboost, run_lightgbm

MAX_REPEATS, BUDGET_SECONDS = 3, 1.5
MAX_TEST_ROWS, MAX_TEST_ELEMENTS, MIN_TRAIN_ROWS = 20_000, 10_000_000, 300

type WorkflowFactory = Callable[[], Workflow]


def time_workflow(start_workflow: WorkflowFactory, instruction_set: str) -> dict[str, float]:
    """Return each operation's minimum seconds. It must run in a new child process."""
    os.environ["BOOSTCORE_CPU"] = instruction_set
    best_seconds: dict[str, float] = {}
    total_seconds = 0.0
    for _ in range(MAX_REPEATS):
        start = time.perf_counter()
        for names in start_workflow():
            seconds = time.perf_counter() - start
            for name in names.split(", ") if names else []:
                best_seconds[name] = min(best_seconds.get(name, seconds), seconds)
                total_seconds += seconds
            start = time.perf_counter()
        if total_seconds > BUDGET_SECONDS:
            break
    if "train" in best_seconds:  # hessboost bins during training, so only the sum is comparable
        best_seconds = {"fit": best_seconds.pop("bin") + best_seconds.pop("train")} | best_seconds
    return best_seconds


def compare_workflows(
    label: str, workflow: WorkflowFactory, baselines: Sequence[WorkflowFactory], is_first: bool
) -> None:
    baseline_seconds = [
        run_in_child(partial(time_workflow, other, "avx512")) for other in baselines
    ]
    runs = [run_in_child(partial(time_workflow, workflow, name)) for name in ("avx512", "avx2")]
    entries = {}
    for name in runs[0]:
        fastest = min(seconds[name] for seconds in baseline_seconds if name in seconds)
        entries[name] = " / ".join(f"{fastest / seconds[name]:.1f}" for seconds in runs)
    if is_first:
        print_header("Shape", *entries)
    print_row(label, *entries.values())


def make_data(shape: ShapeSpec, max_elements: int | None = None) -> TrainTestSplit:
    n_rows, n_columns = shape.n_rows, shape.make_table(100, 0)[0].shape[1]
    if max_elements:
        n_rows = min(n_rows, max(max_elements // n_columns, MIN_TRAIN_ROWS))
    X, y = shape.make_table(n_rows, 0)
    X_test, y_test = shape.make_table(min(MAX_TEST_ROWS, MAX_TEST_ELEMENTS // n_columns), 1)
    return TrainTestSplit(X, y, X_test, y_test, 0 if y.dtype.kind == "f" else int(y.max()) + 1)


def run_boosting(options: Options) -> None:
    for index, label in enumerate(filter(options.is_selected, SHAPES)):
        data = make_data(SHAPES[label])
        with TemporaryDirectory() as directory:
            # LightGBM runs first, because the other libraries import its model file.
            *baselines, workflow = (
                partial(run, data, options.n_threads, SHAPES[label], Path(directory))
                for run in (run_lightgbm, run_hessboost, run_boostcore)
            )
            compare_workflows(label, workflow, baselines, is_first=index == 0)


def run_families(
    families: Sequence[str], baseline_module: str, max_elements: int, options: Options
) -> None:
    """Tables are limited to `max_elements`, because the other libraries are too slow on more."""
    labels = [label for label, shape in SHAPES.items() if not shape.is_boosting_only]
    for index, label in enumerate(filter(options.is_selected, labels)):
        data = make_data(SHAPES[label], max_elements)
        workflow, baseline = (
            partial(run_ensembles, module_name, families, data, options.n_threads)
            for module_name in ("boostcore", baseline_module)
        )
        compare_workflows(label, workflow, [baseline], is_first=index == 0)


OTHER_FAMILIES = ["DecisionTree", "AdaBoost", "Bagging", "Voting", "Stacking"]
SECTIONS = {
    "boosting": run_boosting,
    "forests": partial(run_families, ["RandomForest", "ExtraTrees"], "sklearnex.ensemble", 600_000),
    "others": partial(run_families, OTHER_FAMILIES, "sklearn.ensemble", 100_000),
}
