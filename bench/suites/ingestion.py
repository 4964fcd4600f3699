"""The cost of binning, data frame containers, streaming from files and the command line."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

import boostcore
from bench.datasets import DatasetSpec, TrainTestSplit, generate_table, load_dataset, make_spec
from bench.harness import (
    HISTOGRAM_POOL_BYTES,
    FitFunction,
    Options,
    Predictor,
    compute_memory_bound,
    measure_fit,
    print_header,
    print_row,
    read_memory_status,
    run_in_child,
    time_call,
)
from bench.libraries import MAX_BINS, fit_boostcore

N_COLUMNS, ROWS_PER_FILE, STREAMING_ROUNDS = 28, 1_000_000, 30
GENERATED_DATASETS = [make_spec(n_rows, N_COLUMNS) for n_rows in (1_000_000, 100_000, 10_000)]
REAL_DATASETS = ["covertype", "flights", "adult", "fashion_mnist_30k", "sms_bow"]
CONTAINERS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "NumPy": lambda frame: np.ascontiguousarray(frame.to_numpy()),
    "pandas": lambda frame: frame,
    "pandas, nullable": lambda frame: frame.astype("Float32"),
    "polars": lambda frame: import_module("polars").from_pandas(frame),
    "Arrow": pa.table,
}
LIGHTGBM_PROGRAM = """
import sys, lightgbm, numpy, pandas
table = pandas.read_csv("table.csv", engine=sys.argv[1])
y, is_validation = table.pop("y"), numpy.random.default_rng(0).random(len(table)) < 0.1
train = lightgbm.Dataset(table[~is_validation], y[~is_validation])
validation = train.create_valid(table[is_validation], y[is_validation])
params = {"objective": "binary", "lambda_l2": 1, "verbose": -1, "use_quantized_grad": sys.argv[2]}
early_stopping = lightgbm.early_stopping(10, verbose=False)
booster = lightgbm.train(params, train, 100, [validation], callbacks=[early_stopping])
booster.save_model("lightgbm.txt")
print("Held-out rows: loss", booster.best_score["valid_0"]["binary_logloss"])
"""
TRAIN_COMMAND = ["-m", "boostcore", "train", "table.csv", "--target", "y", "--out", "model"]
COMMANDS = {
    "boostcore train --set preset=plain": [*TRAIN_COMMAND, "--set", "preset=plain"],
    "pandas and LightGBM": ["-c", LIGHTGBM_PROGRAM, "c", "false"],
    "pandas with pyarrow, and quantized LightGBM": ["-c", LIGHTGBM_PROGRAM, "pyarrow", "true"],
    "boostcore train": TRAIN_COMMAND,
    "boostcore predict": ["-m", "boostcore", "predict", "model", "table.csv", "--out", "out.csv"],
    "boostcore --help": ["-m", "boostcore", "--help"],
}


def build_binned_dataset(library: str, data: TrainTestSplit, n_threads: int) -> Predictor:
    """Bin the table without training. The harness requires a predictor, so one is returned."""
    module = import_module(library)
    if library == "boostcore":
        module.Dataset(data.X, data.y, n_jobs=n_threads)
    elif library == "lightgbm":
        params = {"num_threads": n_threads, "max_bin": MAX_BINS, "verbose": -1}
        module.Dataset(data.X, data.y, params=params).construct()
    else:
        params = {"max_bin": MAX_BINS, "nthread": n_threads, "enable_categorical": True}
        module.QuantileDMatrix(data.X, data.y, **params)
    return lambda X: np.zeros(len(X), int)


def run_binning(options: Options) -> None:
    print_header("Table", "Dataset, ms", "Speedup over LightGBM", "Over XGBoost")
    specs = [*GENERATED_DATASETS, make_spec(50_000, 500), *map(DatasetSpec, REAL_DATASETS)]
    for spec in options.select_datasets(specs):
        data = load_dataset(spec, options.data_directory)
        seconds, *baselines = (
            measure_fit(partial(build_binned_dataset, name), data, options.n_threads).fit_seconds
            for name in ("boostcore", "lightgbm", "xgboost")
        )
        print_row(spec.name, 1000 * seconds, *(baseline / seconds for baseline in baselines))


def make_container_fit(container: str, X: np.ndarray) -> FitFunction:
    """Return a fit from `container`. The untimed warm-up converts X, in the child process."""
    convert_input = cache(lambda: CONTAINERS[container](pd.DataFrame(X).add_prefix("x")))
    return lambda data, n_threads: fit_boostcore(
        replace(data, X=convert_input()[: len(data.y)]), n_threads
    )


def run_containers(options: Options) -> None:
    """Print the fit time relative to NumPy's, and the peak MB."""
    print_header("Table", "Fit, s", *CONTAINERS)
    for spec in options.select_datasets(GENERATED_DATASETS):
        data = load_dataset(spec, None)
        runs = [
            measure_fit(make_container_fit(name, data.X), data, options.n_threads, 5)
            for name in CONTAINERS
        ]
        seconds = runs[0].fit_seconds
        entries = (f"{run.fit_seconds / seconds:.2f} ({run.peak_bytes / 1e6:.0f})" for run in runs)
        print_row(spec.name, seconds, *entries)


def generate_arrow_table(n_rows: int, seed: int) -> pa.Table:
    X, y = generate_table(n_rows, N_COLUMNS, seed)
    return pa.table([*X.T, y], [*(f"x{index}" for index in range(N_COLUMNS)), "y"])


def run_streaming(options: Options) -> None:
    """Bin Parquet files, fit the memory-mapped result, and fit a tenth of the rows in memory."""
    n_rows = options.n_rows or 50_000_000

    def write_files() -> None:
        for index, start in enumerate(range(0, n_rows, ROWS_PER_FILE)):
            table = generate_arrow_table(min(ROWS_PER_FILE, n_rows - start), index)
            path = directory / f"{index:04}.parquet"
            parquet.write_table(table, path, compression=None, use_dictionary=False)

    def bin_files() -> tuple[int, float]:
        paths = sorted(directory.glob("*.parquet"))
        seconds, dataset = time_call(partial(boostcore.Dataset.from_files, paths, "y"))
        dataset.save(directory / "binned")
        return len(dataset), seconds

    def fit_dataset(dataset: boostcore.Dataset) -> tuple[int, float]:
        estimator = boostcore.GradientBoostingClassifier(
            preset="plain", n_estimators=STREAMING_ROUNDS, n_jobs=options.n_threads
        )
        return len(dataset), time_call(partial(estimator.fit, dataset))[0]

    steps = {
        "`Dataset.from_files`": bin_files,
        "Fit, memory-mapped": lambda: fit_dataset(boostcore.Dataset.load(directory / "binned")),
        "Fit, in memory": lambda: fit_dataset(
            boostcore.Dataset(*generate_table(n_rows // 10, N_COLUMNS, 0))
        ),
    }
    print_header("Step", "Rows", "Seconds", "Million rows per second", "Peak GB")
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        run_in_child(write_files)
        for name, step in steps.items():
            (n_step_rows, seconds), peak_bytes = run_in_child(
                lambda step=step: (step(), read_memory_status("VmHWM"))
            )
            rate = n_step_rows / seconds / 1e6
            print_row(name, f"{n_step_rows:,}", seconds, rate, peak_bytes / 1e9)
    bound_bytes = compute_memory_bound(n_rows, N_COLUMNS) + HISTOGRAM_POOL_BYTES
    print(f"\nThe documented memory bound is {bound_bytes / 1e9:.2f} GB.")


def run_command_line(options: Options) -> None:
    """Time whole processes from a CSV file to a saved model, with a tenth held out."""
    print_header("Command", "Seconds", "Validation loss")
    with TemporaryDirectory() as directory:
        table = generate_arrow_table(options.n_rows or 1_000_000, 0)
        csv.write_csv(table, Path(directory, "table.csv"))
        for name, arguments in COMMANDS.items():
            run = partial(subprocess.check_output, [sys.executable, *arguments], cwd=directory)
            seconds, output = min(time_call(run) for _ in range(2))
            print_row(name, seconds, output.decode().partition("Held-out rows: loss ")[2][:6])


SECTIONS = {
    "binning": run_binning,
    "containers": run_containers,
    "streaming": run_streaming,
    "command-line": run_command_line,
}
