"""The test loss of the presets, and their cost in time. The libraries do different work here."""

import json
import math
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sklearn.metrics import log_loss

from bench.datasets import COVERTYPE, DatasetSpec, TrainTestSplit, load_dataset, make_spec
from bench.default_fits import (
    FitCase,
    FitResult,
    load_split,
    measure_case,
    measure_case_in_interpreter,
)
from bench.harness import (
    HISTOGRAM_POOL_BYTES,
    Options,
    Predictor,
    compute_memory_bound,
    measure_fit,
    print_header,
    print_row,
    run_in_child,
)
from bench.libraries import (
    LEARNING_RATE,
    N_ROUNDS,
    LibraryParams,
    fit_lightgbm,
    make_boostcore_estimator,
    make_boosting_libraries,
)

# The presets' rules and constants are chosen on the tuning set only.
TABLE_SETS = {
    "tuning": "adult amazon_access ames bemtpl97_amount bike_hourly california_housing covertype "
    "credit_default flights magic pendigits pol spambase vehicle",
    "reporting": "diamonds elevators higgs_7k insteval kc_house letter nass_crash online_shoppers "
    "satellite sms_bow weather_aus wine_quality",
}
PRESETS = ("auto", "best")
ABLATED_TECHNIQUES = (
    "derived features",
    "linear_leaves",
    "vector_leaves",
    "members 3 to 7",
    "pruning",
)
LARGE_DATASETS = [make_spec(1_000_000, 28), COVERTYPE, DatasetSpec("fashion_mnist_30k")]

type Columns = Mapping[str, Sequence[float]]  # by column title, one value per table


def select_tables(options: Options) -> list[str]:
    specs = map(DatasetSpec, TABLE_SETS[options.table_set].split())
    return [spec.name for spec in options.select_datasets(specs)]


def select_peers(options: Options) -> list[str]:
    peers = ["lightgbm", "xgboost", "catboost"]
    return [*peers, "chimeraboost"] if options.chimeraboost_python else peers


def measure_library(
    library: str, table_name: str, split_index: int, n_threads: int, options: Options, **params: Any
) -> FitResult:
    case = FitCase(
        library=library,
        data_directory=str(options.data_directory.resolve()),
        table_name=table_name,
        split_index=split_index,
        n_threads=n_threads,
        params=params,
    )
    if library == "chimeraboost":
        return measure_case_in_interpreter(case, options.chimeraboost_python.absolute())
    return run_in_child(partial(measure_case, case))


@cache
def get_version(library: str, python: Path | str) -> str:
    script = f"import importlib.metadata; print(importlib.metadata.version({library!r}))"
    return subprocess.check_output([python, "-c", script], text=True).strip()


def measure_peer(library: str, table_name: str, split_index: int, options: Options) -> FitResult:
    """Fit on one thread, or read the result from the cache, a file of JSON lines."""
    python = options.chimeraboost_python if library == "chimeraboost" else sys.executable
    key, path = [library, get_version(library, python), table_name, split_index], options.cache_path
    for line in path.read_text().splitlines() if path and path.exists() else []:
        if (entry := json.loads(line)).pop("key") == key:
            return FitResult(**entry)
    result = measure_library(library, table_name, split_index, 1, options)
    if path:
        with path.open("a") as file:
            print(json.dumps({"key": key} | asdict(result)), file=file)
    return result


def average_splits(results: Sequence[FitResult], field: str) -> float:
    return statistics.geometric_mean(getattr(result, field) for result in results)


def print_summary(title: str, table_names: Sequence[str], columns: Columns) -> None:
    """Print ratios, of which lower is better, with their statistics over the tables."""
    print_header(title, *columns)
    for name, *values in zip(table_names, *columns.values(), strict=True):
        print_row(name, *(f"{value:.3f}" for value in values))
    for name, reduce in (
        ("Geometric mean", statistics.geometric_mean),
        ("Median", statistics.median),
        ("Worst table", max),
    ):
        print_row(name, *(f"{reduce(values):.3f}" for values in columns.values()))
    counts = (sum(value <= 1 for value in values) for values in columns.values())
    print_row("Tables at 1 or below", *(f"{count} of {len(table_names)}" for count in counts))


def divide_columns(columns: Columns, divisors: Sequence[float]) -> Columns:
    return {
        title: [value / divisor for value, divisor in zip(values, divisors, strict=True)]
        for title, values in columns.items()
    }


def run_peer_losses(options: Options) -> None:
    """Print the test loss of each peer on each split, which fills the cache."""
    peers = select_peers(options)
    print_header("Table", "Split", *peers)
    for split_index in range(options.n_splits):
        for name in select_tables(options):
            results = [measure_peer(library, name, split_index, options) for library in peers]
            print_row(name, split_index, *(f"{result.test_loss:.6g}" for result in results))


def run_losses(options: Options) -> None:
    """Compare both presets with the peers on one thread, by geometric means over the splits."""
    table_names, peers = select_tables(options), select_peers(options)
    measures = {
        preset: partial(measure_library, "boostcore", n_threads=1, preset=preset)
        for preset in PRESETS
    } | {library: partial(measure_peer, library) for library in peers}
    results = {
        title: [
            [measure(name, index, options=options) for index in range(options.n_splits)]
            for name in table_names
        ]
        for title, measure in measures.items()
    }
    losses, seconds = (
        {title: [average_splits(runs, field) for runs in results[title]] for title in results}
        for field in ("test_loss", "cpu_seconds")
    )
    best_peer_losses = list(map(min, *(losses[library] for library in peers), strict=True))
    print_summary("Loss / the best peer's", table_names, divide_columns(losses, best_peer_losses))
    for preset in PRESETS:
        columns = {library: divide_columns(losses, losses[library])[preset] for library in peers}
        print_summary(f"Loss of {preset} / that of", table_names, columns)
    print_summary(
        "CPU time / LightGBM's", table_names, divide_columns(seconds, seconds["lightgbm"])
    )


def measure_ablation(technique: str, table_name: str, options: Options) -> FitResult:
    """Fit the best preset without `technique` on the first split. The child inherits any patch."""
    from boostcore._training.portfolio import member_factory, trainer

    params = {technique: False} if technique.endswith("_leaves") else {}
    with ExitStack() as stack:
        if technique == "derived features":
            factory_class = member_factory.MemberFactory
            stack.enter_context(patch.object(factory_class, "search_features", return_value=[]))
        elif technique == "members 3 to 7":
            stack.enter_context(patch.object(trainer, "MEMBER_SPECS", trainer.MEMBER_SPECS[:2]))
        elif technique == "pruning":
            stack.enter_context(patch.object(trainer.thresholds, "PRUNING_MIN_ROUNDS", math.inf))
        return measure_library("boostcore", table_name, 0, 1, options, preset="best", **params)


def run_ablation(options: Options) -> None:
    """Print the loss and CPU time of the best preset without each technique, over those with it."""
    table_names = select_tables(options)
    results: dict[str, list[FitResult]] = {technique: [] for technique in ABLATED_TECHNIQUES}
    references = []
    for name in table_names:
        references.append(measure_library("boostcore", name, 0, 1, options, preset="best"))
        has_one_output = load_split(options.data_directory, name, 0).n_classes <= 2
        for technique, runs in results.items():
            is_unused = technique == "vector_leaves" and has_one_output
            runs.append(references[-1] if is_unused else measure_ablation(technique, name, options))
    for title, field in (("Loss without", "test_loss"), ("CPU time without", "cpu_seconds")):
        values = {name: [getattr(run, field) for run in runs] for name, runs in results.items()}
        divisors = [getattr(run, field) for run in references]
        print_summary(title, table_names, divide_columns(values, divisors))


def run_fit_times(options: Options) -> None:
    """Time the first split on `n_threads` threads. Fits under a second are repeated."""
    table_names = select_tables(options)
    fits = {preset: ("boostcore", {"preset": preset}) for preset in PRESETS}
    fits |= {library: (library, {}) for library in select_peers(options)}
    seconds: dict[str, list[float]] = {title: [] for title in fits}
    for name in table_names:
        for title, (library, params) in fits.items():
            samples: list[float] = []
            while len(samples) < 3 and sum(samples) < 1:
                result = measure_library(library, name, 0, options.n_threads, options, **params)
                samples.append(result.wall_seconds)
            seconds[title].append(min(samples))
    lightgbm_seconds = seconds.pop("lightgbm")
    columns = {**divide_columns(seconds, lightgbm_seconds), "LightGBM, seconds": lightgbm_seconds}
    print_summary("Time / LightGBM's", table_names, columns)


def fit_auto_preset(data: TrainTestSplit, n_threads: int, **params: Any) -> Predictor:
    estimator = make_boostcore_estimator(data, n_jobs=n_threads, **params)
    return estimator.fit(data.X, data.y).predict_proba


def count_rounds_to_loss(target_loss: float, data: TrainTestSplit, **params: Any) -> int:
    estimator = make_boostcore_estimator(data, n_estimators=2 * N_ROUNDS, **params)
    stages = enumerate(estimator.fit(data.X, data.y).staged_predict_proba(data.X_test), 1)
    return next(n_rounds for n_rounds, p in stages if log_loss(data.y_test, p) <= target_loss)


def run_time_to_loss(options: Options) -> None:
    """Time boostcore, with row sampling, until it reaches the loss of LightGBM's 100 rounds."""
    print_header("Table", "Fastest other", "LightGBM GOSS", "Same rate and leaves", "Auto preset")
    for spec in options.select_datasets([*LARGE_DATASETS, make_spec(5_000_000, 28)]):
        data = load_dataset(spec, options.data_directory)
        library_params = LibraryParams(n_leaves=spec.n_leaves)
        libraries = make_boosting_libraries(library_params)
        baselines = {
            name: measure_fit(libraries[name], data, options.n_threads)
            for name in ("LightGBM", "LightGBM quantized", "hessboost quantized")
        }
        target_loss = baselines["LightGBM"].test_loss
        baseline_seconds, fastest_name = min((run.fit_seconds, n) for n, run in baselines.items())
        fit_goss = partial(fit_lightgbm, params=library_params, data_sample_strategy="goss")
        goss = measure_fit(fit_goss, data, options.n_threads)
        row = [
            f"{fastest_name} {baseline_seconds:.3g} s",
            f"{goss.fit_seconds:.3g} s, loss {goss.test_loss / target_loss - 1:+.1%}",
        ]
        for params in ({"learning_rate": LEARNING_RATE, "max_leaf_nodes": spec.n_leaves}, {}):
            n_rounds = count_rounds_to_loss(target_loss, data, **params)
            fit = partial(fit_auto_preset, n_estimators=n_rounds, **params)
            seconds = measure_fit(fit, data, options.n_threads, 3).fit_seconds
            row.append(f"{seconds:.3g} s, {n_rounds} rounds: {baseline_seconds / seconds:.1f}x")
        print_row(spec.name, *row)


def train_to_convergence(data: TrainTestSplit, preset: str, n_leaves: int) -> tuple[float, int]:
    """Return the minimum test loss, and the number of rounds that reach it."""
    estimator = make_boostcore_estimator(
        data,
        preset=preset,
        n_estimators=3000,
        n_iter_no_change=30,
        learning_rate=LEARNING_RATE,
        max_leaf_nodes=n_leaves,
    ).fit(data.X, data.y, X_val=data.X_test, y_val=data.y_test)
    return estimator.history_["validation_loss"].min(), estimator.n_estimators_


def run_convergence(options: Options) -> None:
    """Print the final loss with and without row sampling, and that of a default fit."""
    print_header("Table", "Plain loss", "Sampled", "Default fit", "Its peak MB / bound")
    for spec in options.select_datasets([*LARGE_DATASETS, DatasetSpec("weather_aus")]):
        data = load_dataset(spec, options.data_directory)
        default = measure_fit(fit_auto_preset, data, options.n_threads, 0)
        plain_loss, n_plain_rounds = train_to_convergence(data, "plain", spec.n_leaves)
        sampled_loss, n_sampled_rounds = train_to_convergence(data, "auto", spec.n_leaves)
        n_outputs = data.n_classes if data.n_classes > 2 else 1
        bound_bytes = compute_memory_bound(*data.X.shape, n_outputs) + HISTOGRAM_POOL_BYTES
        print_row(
            spec.name,
            f"{plain_loss:.4f}, {n_plain_rounds} rounds",
            f"{sampled_loss / plain_loss - 1:+.2%}, {n_sampled_rounds} rounds",
            f"{default.test_loss / plain_loss - 1:+.1%}, {default.fit_seconds:.3g} s",
            f"{default.peak_bytes / 2**20:.0f} / {bound_bytes / 2**20:.0f}",
        )


SECTIONS = {
    "peer-losses": run_peer_losses,
    "losses": run_losses,
    "ablation": run_ablation,
    "fit-times": run_fit_times,
    "time-to-loss": run_time_to_loss,
    "convergence": run_convergence,
}
