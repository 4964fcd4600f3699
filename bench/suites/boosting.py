"""Gradient boosting against LightGBM, XGBoost and hessboost, on the same work."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

import boostcore
from bench.chart import plot_fit_times
from bench.datasets import (
    STANDARD_DATASETS,
    DatasetSpec,
    TrainTestSplit,
    generate_table,
)
from bench.harness import (
    BenchmarkCase,
    Options,
    print_header,
    print_row,
    run_cases,
    time_alternately,
)
from bench.libraries import (
    QUERY_ROWS,
    LibraryParams,
    fit_boostcore,
    fit_lightgbm,
    make_boosting_libraries,
)
from bench.loss_cases import LOSS_CASES

SPARSE_TRAIN_ROWS, SPARSE_TEST_ROWS = 200_000, 20_000
SPARSE_COLUMNS, SPARSE_ENTRIES_PER_ROW = 50_000, 50


def run_standard(options: Options) -> None:
    cases = [
        BenchmarkCase(
            spec.name, spec, make_boosting_libraries(LibraryParams(n_leaves=spec.n_leaves))
        )
        for spec in STANDARD_DATASETS
    ]
    results = run_cases(cases, options, max_seeds=1, min_seconds=1.0)
    if options.chart_path:
        plot_fit_times(results, options.n_threads, options.chart_path)


def run_validation(options: Options) -> None:
    """Print the time that validating every round on a tenth of the rows adds to a fit."""
    print_header("Rows", "Estimator", "Metric", "Added time")
    for n_rows in (20_000, 200_000):
        for task, n_classes, metric_names in [
            ("Classifier", 2, ["loss", "auc", "error"]),
            ("Regressor", 0, ["loss", "rmse", "mae"]),
            ("Ranker", 5, ["ndcg"]),
        ]:
            dataset = boostcore.Dataset(*generate_table(n_rows, 20, 0, n_classes))
            n_train = n_rows * 9 // 10
            train, validation = {"X": dataset[:n_train]}, {"X_val": dataset[n_train:]}
            if task == "Ranker":
                qid = np.arange(n_rows) // QUERY_ROWS
                train["qid"], validation["qid_val"] = np.split(qid, [n_train])
            make_estimator = partial(
                getattr(boostcore, f"GradientBoosting{task}"),
                preset="plain",
                early_stopping=False,
                n_jobs=options.n_threads,
            )
            fits = {"none": partial(make_estimator().fit, **train)}
            for name in metric_names:
                fits[name] = partial(make_estimator(scoring=name).fit, **train, **validation)
            seconds = time_alternately(fits, n_repeats=3 + 200_000 // n_rows, min_seconds=0)
            for name in metric_names:
                print_row(f"{n_rows:,}", task, name, f"{seconds[name] / seconds['none'] - 1:.0%}")


def make_sparse_data(distribution: str) -> TrainTestSplit:
    """Fill 0.1% of a matrix: uniformly with "reals" or "counts", or with Zipf-like "words"."""
    rng, n_rows = np.random.default_rng(0), SPARSE_TRAIN_ROWS + SPARSE_TEST_ROWS
    n_entries = n_rows * SPARSE_ENTRIES_PER_ROW
    uniform = rng.random(n_entries)
    is_zipf = distribution == "words"
    columns = (SPARSE_COLUMNS / 10) ** uniform * 10 - 10 if is_zipf else SPARSE_COLUMNS * uniform
    values = rng.random(n_entries) if distribution == "reals" else rng.geometric(0.7, n_entries)
    row_starts = np.arange(0, n_entries + 1, SPARSE_ENTRIES_PER_ROW)
    X = sparse.csr_matrix(
        (values.astype("f4"), columns.astype("i4"), row_starts), (n_rows, SPARSE_COLUMNS)
    )
    X.sum_duplicates()
    score = X @ (rng.normal(size=SPARSE_COLUMNS) * (rng.random(SPARSE_COLUMNS) < 0.03))
    y = (2 * (score - score.mean()) + rng.logistic(size=n_rows) > 0).astype(np.int32)
    train, test = slice(SPARSE_TRAIN_ROWS), slice(SPARSE_TRAIN_ROWS, None)
    return TrainTestSplit(X[train], y[train], X[test], y[test], 2)


def convert_to_csr(data: TrainTestSplit) -> TrainTestSplit:
    X, X_test = (sparse.csr_matrix(frame.to_numpy("f4")) for frame in (data.X, data.X_test))
    return replace(data, X=X, X_test=X_test)


def run_sparse(options: Options) -> None:
    libraries = {"boostcore": fit_boostcore, "LightGBM": fit_lightgbm}
    # This can be LightGBM's fastest mode on a small table. On large ones it is many times slower.
    unbundled = partial(fit_lightgbm, force_row_wise=True, enable_bundle=False)
    sms_libraries = libraries | {"LightGBM unbundled": unbundled}
    cases = [BenchmarkCase("sms_bow", DatasetSpec("sms_bow"), sms_libraries, convert_to_csr)]
    for name in ("counts", "words", "reals"):
        shape = (SPARSE_TRAIN_ROWS, SPARSE_COLUMNS)
        spec = DatasetSpec(name, shape, generator=partial(make_sparse_data, name))
        cases.append(BenchmarkCase(name, spec, libraries))
    run_cases(cases, options, max_seeds=1, min_seconds=1.0)


SECTIONS = {
    "standard": run_standard,
    "losses": partial(run_cases, LOSS_CASES),
    "validation": run_validation,
    "sparse": run_sparse,
}
