"""Threads, free-threaded interpreters, forks, interrupts and peak memory."""

import _thread
import multiprocessing
import os
import pickle
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features, make_regression
from fitted_models import get_fitted_model, make_array_data, make_frame_data
from peak_memory import measure_peak_bytes
from sklearn.base import clone

import boostcore
from boostcore import (
    AdaBoostClassifier,
    Dataset,
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from boostcore._runtime import parallel_policy
from boostcore._runtime.cpu import get_supported_instruction_sets
from boostcore._runtime.thread_pool import ThreadPool

X, Y = make_regression(40_000)
N_THREADS = 8


def fit_regressor(_=None):
    return GradientBoostingRegressor(n_estimators=10, n_jobs=2).fit(X, Y)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is only safe on Linux")
def test_child_forked_during_fit_can_fit():
    with ThreadPoolExecutor(1) as background:
        expected = fit_regressor()
        background_fits = background.map(fit_regressor, range(10))
        with multiprocessing.get_context("fork").Pool(1) as child:
            assert_same_model(child.apply_async(fit_regressor).get(timeout=60), expected)
        assert len(list(background_fits)) == 10


@pytest.mark.skipif(sys.platform != "linux", reason="fork is only safe on Linux")
def test_child_forked_during_learner_setup_can_fit(monkeypatch):
    from boostcore._training.boosting import learner

    expected, original, parent_pid = fit_regressor(), learner._build_tree_learners, os.getpid()
    barrier = threading.Barrier(2)

    def wait_for_fork(*args):
        for _ in range(2 * (os.getpid() == parent_pid)):
            barrier.wait()
        return original(*args)

    monkeypatch.setattr(learner, "_build_tree_learners", wait_for_fork)
    with ThreadPoolExecutor(1) as background:
        background.submit(fit_regressor)
        barrier.wait()
        with multiprocessing.get_context("fork").Pool(1) as child:
            barrier.wait()
            assert_same_model(child.apply_async(fit_regressor).get(timeout=20), expected)


def test_concurrent_fits_and_predictions_match_serial():
    expected = fit_regressor()
    batches = [X[: 1 + 4000 * i] for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(fit_regressor, range(4)):
            assert_same_model(model, expected)
        predictions = list(pool.map(model.predict, batches))
    np.testing.assert_equal(predictions, [expected.predict(batch) for batch in batches])


def run_concurrently(task):
    """Return `task(thread_index)` for each of `N_THREADS` threads, which start simultaneously."""
    barrier = threading.Barrier(N_THREADS)

    def run_after_barrier(thread_index):
        barrier.wait(timeout=60)
        return task(thread_index)

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(run_after_barrier, range(N_THREADS)))


@pytest.fixture
def frequent_thread_switches():
    """Shorten the GIL's switch interval, so that races can occur with the GIL enabled too."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def make_requests(model, X_test, first_row):
    """Return calls that cover every prediction path, on the rows from `first_row` onward."""
    rows = X_test[first_row:]
    requests = [partial(model.predict_raw, rows[:n_rows]) for n_rows in (1, 5, 60)]
    requests += [partial(model.predict, rows[:1]), partial(model.apply, rows[:60])]
    requests.append(partial(model.predict_raw, rows, n_jobs=2))
    if isinstance(rows, pd.DataFrame):
        requests.append(partial(model.predict_raw, rows[:1].to_dict("records")[0]))
    if model.combining != "median":
        requests.append(partial(model.shap_values, rows[:5]))
    return requests


@pytest.mark.usefixtures("frequent_thread_switches")
@pytest.mark.parametrize("make_data", [make_array_data, make_frame_data])
@pytest.mark.parametrize("case", ["regression", "multiclass", "forest", "median"])
def test_threads_sharing_new_model_match_serial_predictions(case, make_data):
    reference, X_test = get_fitted_model(case, make_data).model_, make_data(5000, 1)[0]
    # Each thread has different rows, so that a shared scratch buffer would change its results.
    expected = [
        [request() for request in make_requests(reference, X_test, 100 * thread_index)]
        for thread_index in range(N_THREADS)
    ]

    def check_requests(model, first_request, thread_index):
        requests = make_requests(model, X_test, 100 * thread_index)
        for step in range(3 * len(requests)):
            index = (first_request + thread_index // 4 + step) % len(requests)
            np.testing.assert_array_equal(requests[index](), expected[thread_index][index])

    # An unpickled model has empty caches, so the threads race to initialize each path in turn.
    for first_request in range(len(expected[0])):
        model = pickle.loads(pickle.dumps(reference))
        run_concurrently(partial(check_requests, model, first_request))


@pytest.mark.usefixtures("frequent_thread_switches")
@pytest.mark.parametrize("rows", [None, slice(100, None, 2)], ids=["dataset", "view"])
def test_concurrent_fits_sharing_dataset_match_serial(rows):
    features, y, cat_features = make_mixed_features(6000)
    estimators = [
        GradientBoostingClassifier(n_estimators=5, early_stopping=True, n_jobs=2),
        AdaBoostClassifier(n_estimators=10, n_jobs=1),
        RandomForestClassifier(3, n_jobs=2),
        ExtraTreesClassifier(3, n_jobs=1),
    ]

    def make_dataset():
        dataset = Dataset(features, discretize_target(y, 3), categorical_features=cat_features)
        return dataset if rows is None else dataset[rows]

    def fit_estimator(dataset, thread_index):
        estimator = clone(estimators[thread_index % len(estimators)])
        return estimator.set_params(random_state=thread_index).fit(dataset)

    models = run_concurrently(partial(fit_estimator, make_dataset()))
    for thread_index, model in enumerate(models):
        assert_same_model(model, fit_estimator(make_dataset(), thread_index))


def list_extension_modules():
    """Return the names of boostcore's extension modules.

    A kernel has one file per instruction set, in a subdirectory that is not part of its name.
    """
    package_directory = Path(boostcore.__file__).parent
    names = set()
    for path in package_directory.rglob("*"):
        if path.name.endswith(tuple(EXTENSION_SUFFIXES)):
            package = path.parent if (path.parent / "__init__.py").exists() else path.parent.parent
            package_names = package.relative_to(package_directory.parent).parts
            names.add(".".join([*package_names, path.name.partition(".")[0]]))
    return sorted(names)


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="requires a free-threaded interpreter"
)
@pytest.mark.parametrize("instruction_set", get_supported_instruction_sets())
def test_importing_extension_modules_leaves_gil_disabled(instruction_set):
    module_names = list_extension_modules()
    assert "boostcore._tree.kernels.histogram" in module_names
    script = f"import sys, {', '.join(module_names)}; print(sys._is_gil_enabled())"
    environment = os.environ | {"BOOSTCORE_CPU": instruction_set}
    environment.pop("PYTHON_GIL", None)  # PYTHON_GIL=0 would hide a module that requires the GIL.
    result = subprocess.run(
        [sys.executable, "-Pc", script], env=environment, capture_output=True, text=True
    )
    assert result.stdout.strip() == "False", result.stderr


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_cancels_boosting_round(monkeypatch, n_jobs):
    """The timer thread needs the GIL, so this also verifies that a round releases it."""
    from boostcore._training.boosting.learner import BoostingLearner

    train_round, finished, first_call = BoostingLearner.train_round, [], threading.Lock()

    def train_round_and_interrupt(self, round_index):
        # Folds train concurrently, and a second interrupt could arrive after the fit has ended.
        if first_call.acquire(blocking=False):
            threading.Timer(0.01, _thread.interrupt_main).start()
        finished.append(train_round(self, round_index))

    monkeypatch.setattr(BoostingLearner, "train_round", train_round_and_interrupt)
    slow_params = {"max_leaf_nodes": None, "min_samples_leaf": 1, "l2_regularization": 0}
    model = GradientBoostingClassifier(
        n_jobs=n_jobs, min_child_weight=0, vector_leaves=False, **slow_params
    )
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, np.arange(len(X)) % 200)
    assert not finished
    assert "boostcore" not in [thread.name for thread in threading.enumerate()]
    monkeypatch.undo()
    assert fit_regressor().score(X, Y) > 0.8


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "estimator_class", [DecisionTreeClassifier, partial(RandomForestClassifier, bootstrap=False)]
)
def test_interrupt_cancels_deep_tree(estimator_class, n_jobs):
    """Each split separates a single row, so the full tree would take about 30 seconds."""
    rows = np.arange(60_000.0)
    model = estimator_class(max_bins=60_000, n_jobs=n_jobs)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.tile(rows[:, None], 4), rows % 2)
    assert not hasattr(model, "model_")
    assert "boostcore" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("n_threads", [1, 2, 9])
def test_thread_pool_runs_each_task_once_and_propagates_errors(n_threads):
    with ThreadPool(n_threads) as thread_pool:
        for n_tasks in list(range(30)) * 5:
            completed = []
            thread_pool.map_indices(completed.append, n_tasks)
            assert sorted(completed) == list(range(n_tasks))
            with pytest.raises(ZeroDivisionError):
                thread_pool.map_indices(
                    lambda index, failing_index=n_tasks: 1 / (index - failing_index), n_tasks + 1
                )


@pytest.mark.parametrize(
    ("files", "omp_num_threads", "expected"),
    [
        ({"cpu.max": "max 100000\n"}, "", 8),
        ({"cpu.max": "250000 100000\n"}, "", 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, "5", 5),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, "4,2", 2),
    ],
)
def test_default_thread_count_respects_cgroup_and_environment(
    tmp_path, monkeypatch, files, omp_num_threads, expected
):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(parallel_policy, "_CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_num_threads)
    counts = [parallel_policy.resolve_n_threads(n_jobs, 100) for n_jobs in (None, -1, -2, 12)]
    assert counts == [expected, expected, expected - 1, 12]


def test_pickled_model_prediction_imports_only_numpy(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(fit_regressor().model_))
    script = (
        "import pickle, sys; pickle.load(open('model', 'rb')).predict([[0, 0, 0]]);"
        "print(sorted({'numpy', 'sklearn', 'scipy', 'narwhals', 'tqdm'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert output.strip() == b"['numpy']"


@pytest.mark.parametrize("use_options", [False, True], ids=["plain", "weights and early stopping"])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_gradient_boosting_peak_memory_is_bounded(n_classes, use_options):
    n_rows, n_columns, n_outputs = 400_000, 12, n_classes if n_classes > 2 else 1
    X = np.random.default_rng(0).random((n_rows, n_columns), np.float32)
    y = discretize_target(X[:, 0], n_classes) if n_classes else X[:, 0]
    weights = X[:, 1] if use_options else None
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    model = estimator_class(n_estimators=2, max_leaf_nodes=4, early_stopping=use_options, n_jobs=2)
    peak = measure_peak_bytes(model.fit, X, y, weights)
    histogram_bytes, weight_bytes = 4_000_000, 8 * n_rows * use_options
    assert peak <= n_rows * (2 * n_columns + 32 + 16 * n_outputs) + histogram_bytes + weight_bytes


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("depth", [1, 4])
def test_adaboost_peak_memory_is_bounded(n_classes, depth):
    n_rows, n_columns, n_outputs = 400_000, 12, n_classes if n_classes > 2 else 1
    X = np.random.default_rng(0).random((n_rows, n_columns), np.float32)
    y = discretize_target(X[:, 0] + X[:, 1], n_classes) if n_classes else X[:, 0]
    task = "Classifier" if n_classes else "Regressor"
    weak_learner = getattr(boostcore, f"DecisionTree{task}")(max_depth=depth)
    model = getattr(boostcore, f"AdaBoost{task}")(weak_learner, n_estimators=3, n_jobs=2)
    peak = measure_peak_bytes(model.fit, X, y)
    resampling_bytes = 0 if n_classes else 28
    assert peak <= n_rows * (2 * n_columns + 32 + 16 * n_outputs + resampling_bytes) + 5_000_000
