"""Training on rows partitioned over several workers gives the local model, bit for bit."""

import math

import numpy as np
import pandas as pd
import pytest
from datasets import COLUMN_TYPES, discretize_target, make_mixed_features, serialize_model
from fake_cluster import fit_distributed, run_on_workers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

from boostcore import GradientBoostingClassifier as Classifier
from boostcore import GradientBoostingRanker as Ranker
from boostcore import GradientBoostingRegressor as Regressor
from boostcore._distributed import statistics
from boostcore._distributed.cluster_context import create_context
from boostcore._distributed.communicator import Communicator
from boostcore._distributed.distributed_context import LOCAL_CONTEXT
from boostcore._kernels.selection import compute_weighted_quantile
from boostcore._training.boosting import config
from boostcore._training.boosting.trainer import BoostingTrainer, FitRequest
from boostcore._training.boosting.worker_inputs import assemble_worker_inputs

# Worker 3 has an empty partition, worker 2 a tiny one, and worker 0 two non-adjacent ones.
PARTITION_RANKS, PARTITION_BOUNDS = [0, 1, 3, 2, 0, 4], [0.2, 0.55, 0.55, 0.551, 0.9]


def assert_matches_local_fit(
    estimator,
    inputs,
    validation=None,
    initial_model=None,
    partition_ranks=PARTITION_RANKS,
    bounds=PARTITION_BOUNDS,
):
    """Assert that every worker builds the model of a local fit, and return that model."""
    validation_inputs = {f"{name}_val": values for name, values in (validation or {}).items()}
    expected = clone(estimator).fit(**inputs, **validation_inputs, init_model=initial_model).model_
    models = fit_distributed(estimator, partition_ranks, bounds, inputs, validation, initial_model)
    np.testing.assert_equal(models[0].base, expected.base)
    np.testing.assert_equal(models[0].trees.get_arrays(), expected.trees.get_arrays())
    np.testing.assert_equal(models[0].history, expected.history)
    assert {serialize_model(model) for model in models} == {serialize_model(expected)}
    return expected


def make_inputs(n_rows, n_classes=0, weights=None, seed=0, column_types=COLUMN_TYPES):
    X, y, cat_features = make_mixed_features(n_rows, seed, column_types)
    X = pd.DataFrame(X).add_prefix("x")
    X = X.astype({f"x{i}": str for i in cat_features})
    inputs = {"X": X, "y": discretize_target(y, n_classes) if n_classes else y}
    rng = np.random.default_rng(seed)
    if weights == "integer":
        inputs["sample_weight"] = rng.integers(0, 4, n_rows)
    elif weights == "real":
        inputs["sample_weight"] = (
            1e-3 / (rng.random(n_rows) + 0.001) * (np.arange(n_rows) > n_rows // 10)
        )
    return inputs


def compute_squared_error_derivatives(y, raw):
    return raw - y, np.ones_like(raw)


# (n_classes, estimator). For a regressor, n_classes > 0 gives non-negative integer targets.
ESTIMATORS = [
    (0, Regressor(subsample=0.7, max_features=0.6, max_features_per_tree=0.8)),
    (0, Regressor(loss="absolute_error", monotonic_cst={"x0": 1})),
    (0, Regressor(loss="quantile", quantile=[0.1, 0.5, 0.8], scoring="mae")),
    (0, Regressor(loss="huber", interaction_cst="pairwise")),
    (0, Regressor(loss=compute_squared_error_derivatives, validation_split="last")),
    (9, Regressor(loss="poisson", max_bins=600)),
    (9, Regressor(loss="tweedie", max_leaf_nodes=200, min_samples_leaf=2)),
    (3, Classifier(vector_leaves=True, validation_split="last")),
    (2, Classifier(scoring=["auc", "f1"], class_weight="balanced")),
    (2, Classifier(loss="exponential", validation_split="last")),
    (4, Classifier(class_weight={0: 0.0, 1: 2.5}, scoring="error", validation_split="last")),
]


@pytest.mark.parametrize("weights", [None, "integer", "real"])
@pytest.mark.parametrize(("n_classes", "estimator"), ESTIMATORS)
def test_losses_and_weights_match_local_fit(n_classes, estimator, weights):
    estimator = clone(estimator).set_params(n_estimators=4, early_stopping=True)
    model = assert_matches_local_fit(estimator, make_inputs(3000, n_classes, weights))
    assert model.trees.n_nodes.max() > 9


@pytest.mark.parametrize(
    "estimator", [Classifier(), Regressor(loss="poisson"), Regressor()], ids=repr
)
def test_validation_set_offset_and_init_model_match_local_fit(estimator):
    input_sets = [make_inputs(n_rows, 3, "real", seed) for seed, n_rows in enumerate((2500, 700))]
    for inputs in input_sets:
        inputs["offset"] = np.sin(np.arange(len(inputs["y"]))) / 4
    estimator = clone(estimator).set_params(n_estimators=3)
    initial_model = assert_matches_local_fit(estimator, *input_sets)
    model = assert_matches_local_fit(estimator, *input_sets, initial_model=initial_model)
    assert model.n_rounds > 3


def test_multiple_targets_match_local_fit():
    inputs = make_inputs(2000)
    inputs["y"] = np.column_stack([inputs["y"], inputs["y"] ** 2])
    assert_matches_local_fit(Regressor(n_estimators=3, early_stopping=True, scoring="rmse"), inputs)


@pytest.mark.parametrize("split", ["random", "last"])
def test_grouped_holdout_matches_local_fit(split):
    inputs = make_inputs(3000, 3) | {"groups": np.array([f"g{i * 7 % 130}" for i in range(3000)])}
    assert_matches_local_fit(
        Classifier(n_estimators=3, early_stopping=True, validation_split=split), inputs
    )


@pytest.mark.parametrize("params", [{"n_estimators": 4, "subsample": 0.7}, {"learning_rate": 0.7}])
@pytest.mark.parametrize(
    "qid", [np.arange(3000) // 37, np.arange(3000) % 90], ids=["contiguous", "interleaved"]
)
def test_queries_spanning_workers_match_local_fit(qid, params):
    assert_matches_local_fit(
        Ranker(early_stopping=True, **params), make_inputs(3000, 4, "real") | {"qid": qid}
    )


@pytest.mark.parametrize("n_rows", [30, 2000])
def test_auto_preset_on_small_data_matches_local_fit(n_rows):
    assert_matches_local_fit(Classifier(learning_rate=0.5), make_inputs(n_rows, 2, "integer"))


@pytest.mark.parametrize(("n_classes", "weights"), [(0, None), (2, "real"), (3, "integer")])
def test_auto_preset_with_duplicates_and_high_cardinality_matches_local_fit(n_classes, weights):
    inputs = make_inputs(75_000, n_classes, weights)
    rows = np.r_[:75_000, 500:6000, 500:900]
    inputs = {name: values.take(rows, axis=0) for name, values in inputs.items()}
    estimator = (Classifier if n_classes else Regressor)(
        learning_rate=1, max_leaf_nodes=8, tol=0.01
    )
    assert_matches_local_fit(estimator, inputs)


@pytest.mark.parametrize(
    ("n_distinct_rows", "params"),
    [(400, {}), (3000, {"validation_fraction": 0.2}), (400, {"validation_split": "last"})],
)
def test_serially_dependent_rows_match_local_fit(n_distinct_rows, params):
    rows = np.arange(n_distinct_rows).repeat(5)
    inputs = make_inputs(n_distinct_rows, 2)
    inputs = {name: values.take(rows, axis=0) for name, values in inputs.items()}
    inputs["X"] = inputs["X"].assign(noise=np.random.default_rng(0).random(len(rows)))
    estimator = Classifier(learning_rate=0.5, **params)
    assert (
        "blocks"
        in clone(estimator).set_params(validation_split="auto").fit(**inputs).validation_plan_
    )
    assert_matches_local_fit(estimator, inputs)


def test_recurring_rows_match_local_fit():
    rows = np.random.default_rng(0).integers(0, 100, 3000)
    inputs = {name: values.take(rows, axis=0) for name, values in make_inputs(100, 3).items()}
    estimator = Classifier(learning_rate=0.5, tol=0.01)
    assert "recur" in clone(estimator).fit(**inputs).validation_plan_
    assert_matches_local_fit(estimator, inputs)


def test_target_outliers_match_local_fit():
    inputs = make_inputs(60_000, column_types=COLUMN_TYPES[:4])
    inputs["y"][[7, 50_000]] = 1e9
    model = assert_matches_local_fit(Regressor(learning_rate=1, tol=0.05), inputs)
    assert "validation_capped_loss" in model.history


@pytest.mark.parametrize("weights", [None, "real"])
def test_growing_row_sample_matches_local_fit(weights, monkeypatch):
    monkeypatch.setattr(config, "SAMPLING_CONSTANT_SIZE_STEPS", 0.1)
    inputs = make_inputs(90_000, 2, weights, column_types=COLUMN_TYPES[:-1])
    estimator = Classifier(n_estimators=7, max_leaf_nodes=8)
    unsampled = clone(estimator).set_params(subsample=1.0).fit(**inputs)
    sampled = assert_matches_local_fit(estimator, inputs)
    assert serialize_model(sampled) != serialize_model(unsampled)


def test_feature_screening_matches_local_fit():
    X, y, _ = make_mixed_features(20_000, column_types=["continuous"] * 10 + ["constant"] * 3)
    X = np.tile(X, 20).astype(np.float32)
    estimator = Regressor(n_estimators=4, max_leaf_nodes=6)
    assert clone(estimator).fit(X, y)._resume_state.auto_options.n_screened_features
    assert_matches_local_fit(estimator, {"X": X, "y": y})


def test_single_class_workers_match_local_fit():
    inputs = make_inputs(4000, 3)
    order = np.lexsort((inputs["X"]["x0"], inputs["y"]))
    inputs = {"X": inputs["X"].take(order), "y": np.array([*"abc"], object)[inputs["y"][order]]}
    assert_matches_local_fit(Classifier(n_estimators=4, early_stopping=True), inputs)


@given(st.lists(st.integers(0, 5), min_size=2, max_size=7), st.integers(0, 10**6), st.data())
def test_any_partitioning_matches_local_fit(partition_ranks, seed, data):
    bounds = sorted(data.draw(st.floats(0, 1)) for _ in partition_ranks[1:])
    n_classes, estimator = data.draw(st.sampled_from(ESTIMATORS[:-1]))
    weights = data.draw(st.sampled_from([None, "integer", "real"]))
    estimator = clone(estimator).set_params(n_estimators=2, early_stopping=True, random_state=seed)
    if is_classifier(estimator):
        estimator.set_params(scoring="error")
    assert_matches_local_fit(
        estimator,
        make_inputs(400, n_classes, weights, seed),
        partition_ranks=partition_ranks,
        bounds=bounds,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="x1"), "differ in their columns"),
        (lambda X: X.rename(columns={"x1": "other"}), "lacks 1 training column"),
        (lambda X: X.astype({"x1": str}), "'x1' contains numbers in one batch, but text"),
        (lambda X: X[1:], "Partition 1 of y has 50 rows, but that of X has 49"),
        (lambda X: X[::-1], "Partition 1 of y has another index"),
    ],
)
def test_mismatched_partitions_raise(change, message):
    class ModifiedRows:
        def __len__(self):
            return 100

        def __getitem__(self, rows):
            return change(inputs["X"][rows]) if rows.start else inputs["X"][rows]

    inputs = make_inputs(100)
    with pytest.raises((ValueError, TypeError), match=message):
        fit_distributed(
            Regressor(), [0, 1], [0.5], {"X": ModifiedRows(), "y": pd.Series(inputs["y"])}
        )


class ReplicatedCommunicator(Communicator):
    """Simulate `n_replicas` workers with identical rows, and assert that their sums are exact."""

    rank, n_workers = 0, 1
    send = receive = None

    def __init__(self, n_replicas):
        self.n_replicas = n_replicas

    def allreduce(self, values, ufunc, scratch=None):
        if ufunc is not np.add:
            return values
        limit = {"f": 2**53, "i": 2**63, "u": np.inf}[values.dtype.kind]
        assert abs(values.astype(float)).max(initial=0) * self.n_replicas < limit
        return values * values.dtype.type(self.n_replicas)


@given(
    st.sampled_from([0, 2, 3]),
    st.sampled_from([1.0, 1e-90, 1e90]),
    st.sampled_from([None, 3.0, 0.3, 2.0**17 - 1]),
    st.sampled_from([1, 2**10, 2**21 - 1]),
)
def test_reductions_are_exact_up_to_input_limits(n_classes, scale, weight, n_replicas):
    """The limits are 2**31 rows, and a total weight of 2**48 times the median weight."""
    X = np.arange(1024.0)[:, None] // 256
    y = X[:, 0] % n_classes if n_classes else (X[:, 0] == 3) * scale
    weights = np.where(np.arange(1024) < 800, 1.0, weight or 1.0)
    estimator_class = Classifier if n_classes else Regressor
    estimator = estimator_class(preset="plain", n_estimators=2, l2_regularization=0)
    inputs = {"X": X, "y": y} | ({"sample_weight": weights} if weight else {})
    training = assemble_worker_inputs({0: inputs}, ReplicatedCommunicator(n_replicas), "")
    request = FitRequest(params=estimator._build_params(), inputs=training)
    trainer = BoostingTrainer(request, None)
    trainer.train()
    actual = trainer.build_model(is_final=True).predict_raw(X)
    expected = estimator.fit(**inputs).model_.predict_raw(X)
    assert np.isfinite(actual).all()
    # Above this total, quantization leaves only a few bits for a row with a small weight.
    if n_replicas * weights.sum() < 2**40:
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * abs(expected).max())


def test_global_row_count_above_limit_raises():
    with pytest.raises(ValueError, match="X has 2,147,483,648 rows; the limit"):
        assemble_worker_inputs({0: {"X": np.zeros((2, 1))}}, ReplicatedCommunicator(2**30), "")


def run_partitioned(values, n_workers, task):
    def run_worker(communicator):
        rows = np.array_split(np.arange(len(values)), n_workers)[communicator.rank]
        return task(rows, create_context(communicator, [communicator.rank], [len(rows)]))

    first, *other_results = run_on_workers(n_workers, run_worker)
    np.testing.assert_equal(other_results, [first] * len(other_results))
    return first


FLOATS = st.lists(st.floats(-1e150, 1e150) | st.sampled_from([0.0, -0.0, 1.0]), min_size=1)


@given(FLOATS.map(np.array), st.integers(1, 5))
def test_distributed_sum_and_quantiles_match_local(values, n_workers):
    actual = run_partitioned(
        values, n_workers, lambda rows, context: statistics.sum_values(values[rows], context)
    )
    assert actual == statistics.sum_values(values[::-1], LOCAL_CONTEXT)
    assert actual == pytest.approx(
        math.fsum(values), rel=1e-15, abs=1e-25 * abs(values).max() + 1e-300
    )
    quantiles = [0, 0.3, 0.5, 1]
    actual = run_partitioned(
        values,
        n_workers,
        lambda rows, context: statistics.compute_quantiles(values[rows], quantiles, context),
    )
    np.testing.assert_allclose(
        actual, np.quantile(values, quantiles), atol=1e-15 * abs(values).max() + 1e-300
    )


@given(FLOATS.map(np.array), st.integers(1, 4), st.sampled_from([0.01, 0.25, 0.5, 0.9]))
def test_distributed_weighted_quantile_matches_kernel(values, n_workers, quantile):
    weights = np.arange(len(values)) % 3 + 1.0

    def compute_quantile(rows, context):
        return statistics.compute_group_quantiles(
            [values[rows]], [weights[rows]], quantile, context
        )[0]

    actual = run_partitioned(values, n_workers, compute_quantile)
    assert actual == compute_weighted_quantile(values, weights, quantile)
