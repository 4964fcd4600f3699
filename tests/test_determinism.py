"""A model depends only on the data and the parameters, not on threads, CPU or row order."""

import os
import subprocess
import sys
from copy import replace
from pathlib import Path

import numpy as np
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features
from fingerprint import compute_fingerprint

from boostcore import GradientBoostingClassifier, GradientBoostingRegressor
from boostcore._runtime.cpu import get_supported_instruction_sets
from boostcore._runtime.dispatch import INSTRUCTION_SET
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._training.boosting.config import build_learner_config, resolve_config
from boostcore._training.boosting.learner import BoostingLearner
from boostcore._training.boosting.problem import prepare_boosting_problem
from boostcore._training.fit_inputs import FitInputs
from boostcore._training.validation.plan import DataSplit, NoValidation

TESTS_DIRECTORY = Path(__file__).parent
OTHER_INSTRUCTION_SETS = [
    name for name in get_supported_instruction_sets() if name != INSTRUCTION_SET
]


def run_python(instruction_set, *args):
    environment = os.environ | {"BOOSTCORE_CPU": instruction_set}
    command = [sys.executable, *args]
    return subprocess.run(
        command, env=environment, cwd=TESTS_DIRECTORY, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def expected_fingerprint():
    return compute_fingerprint(n_jobs=1)


@pytest.mark.parametrize("n_jobs", [2, 3, 7])
def test_fingerprint_is_independent_of_thread_count(expected_fingerprint, n_jobs):
    assert compute_fingerprint(n_jobs) == expected_fingerprint


@pytest.mark.parametrize("instruction_set", OTHER_INSTRUCTION_SETS)
def test_fingerprint_is_independent_of_instruction_set(expected_fingerprint, instruction_set):
    script = "import boostcore._tree.kernels.split as s; print(s.__file__)"
    kernel_path = Path(run_python(instruction_set, "-c", script).stdout.strip())
    assert kernel_path.parent.name == instruction_set
    assert run_python(instruction_set, "fingerprint.py").stdout.strip() == expected_fingerprint


@pytest.mark.parametrize("instruction_set", OTHER_INSTRUCTION_SETS)
def test_kernel_tests_pass_on_other_instruction_sets(instruction_set):
    files = [
        "test_tree_grower.py",
        "test_binning.py",
        "test_prediction.py",
        "test_trees.py",
        "test_ranking.py",
        "test_vector_leaves.py",
    ]
    result = run_python(instruction_set, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files)
    assert result.returncode == 0, result.stdout


def test_boostcore_cpu_variable_limits_instruction_set():
    script = "import boostcore; boostcore.show_config()"
    widest = get_supported_instruction_sets()[-1]
    assert f"instruction_set: {widest}\n" in run_python("AVX512", "-c", script).stdout
    assert "BOOSTCORE_CPU must be one of" in run_python("sse9", "-c", script).stderr


@pytest.mark.parametrize("n_classes", [0, 3])
def test_model_is_independent_of_row_order(n_classes):
    X, y, cat_features = make_mixed_features(5000)
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    y = discretize_target(y, n_classes) if n_classes else y
    rng = np.random.default_rng(0)
    weights = rng.lognormal(size=5000)
    first, second = (
        estimator_class(n_estimators=8, categorical_features=cat_features).fit(
            X[rows], y[rows], weights[rows]
        )
        for rows in (np.arange(5000), rng.permutation(5000))
    )
    assert_same_model(first, second)


class GrowerFixture:
    """Run a learner directly, to override growth settings that the estimators do not expose."""

    def __init__(self, n_rows, n_classes, **params):
        X, y, cat_features = make_mixed_features(n_rows)
        estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
        params = estimator_class(categorical_features=cat_features, **params)._build_params()
        inputs = FitInputs(X=X, y=discretize_target(y, n_classes) if n_classes else y)
        problem, data, _ = prepare_boosting_problem(params, inputs)
        config = resolve_config(params, data, problem.loss, NoValidation(), is_incremental=False)
        self.config = build_learner_config(config, problem, data)
        self.split = DataSplit(train=data, validation_sets={"validation": data})

    def train_rounds(self, **changes):
        """Return the base score, tree arrays and metrics of three rounds with `changes`."""
        config = replace(self.config, tree=replace(self.config.tree, **changes))
        with ThreadPool(2) as thread_pool:
            learner = BoostingLearner(config, self.split, {"validation": None}, None, thread_pool)
            metrics = [
                (learner.train_round(i), learner.evaluate_validation_sets()) for i in range(3)
            ]
        model = learner.build_model(3, {})
        return model.base, [array.tobytes() for array in model.trees.get_arrays().values()], metrics


@pytest.mark.parametrize(
    "changes", [{"max_batch_nodes": 1}, {"max_batch_nodes": 32}, {"histogram_pool_bytes": 1}]
)
@pytest.mark.parametrize("params", [{"max_leaf_nodes": 120}, {"max_leaf_nodes": None}])
def test_model_is_independent_of_batch_size_and_histogram_evictions(params, changes):
    fixture = GrowerFixture(6000, 2, max_features=0.7, **params)
    assert fixture.train_rounds(**changes) == fixture.train_rounds()
