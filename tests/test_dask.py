"""Dask estimators, on worker processes that listen on the loopback interface."""

import os
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from datasets import discretize_target, make_mixed_features, serialize_model
from distributed import Client, LocalCluster, Security
from sklearn.callback import FitCallback

import boostcore
from boostcore import Checkpoint
from boostcore.dask import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)

# Dask leaves the sockets of a killed worker to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

X, Y, CAT_FEATURES = make_mixed_features(6000)
CHUNKS = (1000, 0, 2990, 10, 2000)
FRAME = pd.DataFrame(X).add_prefix("x").astype({f"x{i}": str for i in CAT_FEATURES})
FRAME["label"] = np.array(["low", "mid", "high"])[discretize_target(Y, 3)]


def make_cluster(n_workers, **options):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        **options,
    )


@pytest.fixture(scope="module")
def cluster():
    with make_cluster(3) as local_cluster:
        yield local_cluster


@pytest.fixture
def client(cluster):
    with Client(cluster.scheduler_address) as connected_client:
        yield connected_client


@pytest.fixture
def disposable_client():
    """A cluster for one test that kills a worker, which Dask does not always restart."""
    with make_cluster(3) as local_cluster, Client(local_cluster) as connected_client:
        yield connected_client


def make_dask_arrays(*values):
    return [da.from_array(array, (CHUNKS, *array.shape[1:])) for array in values]


def scatter_round_robin(client, values):
    """Return a Dask array whose chunks are assigned to the workers in round-robin order."""
    workers = sorted(client.nthreads())
    chunks = np.split(values, np.cumsum(CHUNKS)[:-1])
    futures = [
        client.scatter([chunk], [workers[i % len(workers)]], hash=False)[0]
        for i, chunk in enumerate(chunks)
    ]
    name = f"scattered-{futures[0].key}"
    graph = {(name, i, 0): future for i, future in enumerate(futures)}
    return da.Array(graph, name, (CHUNKS, values.shape[1:]), values.dtype)


def test_uneven_and_empty_partitions_match_local_fit(client):
    weights = np.arange(6000) % 5 / 9
    model = GradientBoostingRegressor(
        n_estimators=8, categorical_features=CAT_FEATURES, subsample=0.8
    )
    model.fit(
        scatter_round_robin(client, X), *make_dask_arrays(Y, weights), X_val=X[:500], y_val=Y[:500]
    )
    local = model.to_local()
    assert type(local) is boostcore.GradientBoostingRegressor
    assert type(model.model_) is boostcore.Model
    local.fit(X, Y, weights, X_val=X[:500], y_val=Y[:500])
    assert serialize_model(model) == serialize_model(local)
    lazy_predictions = model.predict(da.from_array(X, (CHUNKS, 4)), offset=make_dask_arrays(Y)[0])
    assert dask.is_dask_collection(lazy_predictions)
    np.testing.assert_array_equal(lazy_predictions.compute(), local.predict(X, offset=Y))
    np.testing.assert_array_equal(model.apply(*make_dask_arrays(X)).compute(), local.apply(X))
    np.testing.assert_array_equal(model.predict(X), local.predict(X))
    assert model.score(*make_dask_arrays(X, Y)) == local.score(X, Y)
    score = model.score(*make_dask_arrays(X, Y), offset=make_dask_arrays(Y)[0])
    assert score == pytest.approx(local.score(X, Y, offset=Y))


@pytest.mark.parametrize(
    "params", [{"learning_rate": 0.5}, {"n_estimators": 5, "early_stopping": True}]
)
def test_dataframe_sorted_by_class_matches_local_fit(client, params):
    table = FRAME.sort_values("label").reset_index(drop=True)
    frame = dd.from_pandas(table, npartitions=12)
    model = GradientBoostingClassifier(**params).fit(frame.drop(columns="label"), frame["label"])
    local = model.to_local().fit(table.drop(columns="label"), table["label"])
    assert serialize_model(model) == serialize_model(local)
    for method in ("predict", "predict_proba", "decision_function"):
        actual = getattr(model, method)(frame[frame["x0"] > 2.5]).compute()
        np.testing.assert_array_equal(actual, getattr(local, method)(table[table["x0"] > 2.5]))
    with pytest.raises(ValueError, match="lacks 1 training column"):
        model.predict(frame.drop(columns="x0"))


def test_shuffled_dataframe_columns_remain_aligned():
    table = pd.DataFrame({"x": X[:, 0], "key": X[:, 1], "y": Y})
    model = GradientBoostingRegressor(n_estimators=9).fit(table[["x", "key"]], Y)
    frame = dd.from_pandas(table, npartitions=12).shuffle("key", shuffle_method="disk")
    assert model.score(frame[["x", "key"]], frame["y"]) == pytest.approx(model.score(table, Y))
    actual = model.predict(frame[["x", "key"]], offset=frame["y"]).compute()
    np.testing.assert_array_equal(np.sort(actual), np.sort(model.predict(table, offset=Y)))


def test_fused_parquet_partitions_match_local_fit(client, tmp_path):
    dd.from_pandas(FRAME.assign(y=Y), npartitions=6).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), ["x0", "x1", "x2"]
    model = GradientBoostingRegressor(n_estimators=3).fit(frame[names], frame["y"])
    local = model.to_local().fit(FRAME[names], pd.Series(Y, name="y"))
    assert serialize_model(model) == serialize_model(local)
    actual = model.predict(frame[names], offset=frame["y"]).compute()
    np.testing.assert_array_equal(actual, model.predict(FRAME, offset=Y))
    with pytest.raises(ValueError, match="persist one frame"):
        model.fit(frame.drop(columns="y"), dd.read_parquet(tmp_path, columns=["y"])["y"])


def test_ranker_matches_local_fit(client):
    relevance, qid = discretize_target(Y, 4), np.arange(6000) // 70
    model = GradientBoostingRanker(n_estimators=4).fit(
        scatter_round_robin(client, X), *make_dask_arrays(relevance), qid=make_dask_arrays(qid)[0]
    )
    local = model.to_local().fit(X, relevance, qid=qid)
    assert serialize_model(model) == serialize_model(local)
    score = model.score(*make_dask_arrays(X, relevance), qid=make_dask_arrays(qid)[0])
    assert score == local.score(X, relevance, qid=qid)


def test_single_partition_fit_logs_like_local_fit(client, capsys):
    model = GradientBoostingRegressor(n_estimators=4, verbose=2)
    model.fit(da.from_array(X, -1), da.from_array(Y, -1))
    output = capsys.readouterr().out
    assert serialize_model(model) == serialize_model(model.to_local().fit(X, Y))
    assert output == capsys.readouterr().out != ""


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (da.from_array(Y, 1000), r"y has 6 partition\(s\), but X has 5"),
        (Y, r"y has 1 partition\(s\)"),
        (da.from_array(Y, ((1000, 1, 2989, 10, 2000),)), "Partition [12] of y has"),
        (make_dask_arrays(np.where(np.arange(6000) == 3995, np.nan, Y))[0], "contains NaN"),
        (None, "requires y"),
    ],
)
@pytest.mark.parametrize("verbose", [0, 1])
def test_cluster_remains_usable_after_invalid_input(client, y, message, verbose):
    model = GradientBoostingRegressor(n_estimators=2, verbose=verbose)
    with pytest.raises(ValueError, match=message):
        model.fit(da.from_array(X, (CHUNKS, -1)), y)
    assert not hasattr(model, "model_")
    assert model.fit(*make_dask_arrays(X, Y)).n_estimators_ == 2


class RunAtRound(FitCallback):
    """Call `action(estimator)` after `round_count` rounds. A true result stops the fit."""

    def __init__(self, round_count, action):
        self.round_count, self.action = round_count, action

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        is_due = context.task_name == "round" and context.task_id + 1 == self.round_count
        return is_due and self.action(fitted_estimator)


def test_client_callback_stops_all_workers(client):
    model = GradientBoostingRegressor(preset="plain", n_estimators=50)
    model.set_callbacks(RunAtRound(3, lambda snapshot: snapshot.n_estimators_ == 3))
    model.fit(scatter_round_robin(client, X), *make_dask_arrays(Y))
    local = model.to_local().set_params(n_estimators=3).fit(X, Y)
    assert serialize_model(model) == serialize_model(local)


def test_time_limit_stops_all_workers_in_the_same_round(client):
    model = GradientBoostingRegressor(preset="plain", time_limit=1e-9)
    model.fit(scatter_round_robin(client, X), *make_dask_arrays(Y))
    assert serialize_model(model) == serialize_model(model.to_local().fit(X, Y))
    assert model.n_estimators_ == 1


def test_best_preset_is_rejected():
    with pytest.raises(ValueError, match="preset='best' does not support Dask"):
        GradientBoostingRegressor(preset="best").fit(*make_dask_arrays(X, Y))


def wait_until(predicate):
    deadline = time.monotonic() + 60
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def wait_until_idle(client):
    wait_until(
        lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())
    )


def wait_for_worker_loss(client, initial_workers):
    wait_until(lambda: not initial_workers <= set(client.nthreads()))
    wait_until_idle(client)


@pytest.mark.parametrize("worker_index", [0, 2])
def test_fit_resumes_from_checkpoint_after_worker_loss(disposable_client, tmp_path, worker_index):
    client, initial_workers = disposable_client, set(disposable_client.nthreads())

    def kill_worker(_):
        pids = client.run(os.getpid)
        os.kill(pids[sorted(pids)[worker_index]], getattr(signal, "SIGKILL", signal.SIGTERM))

    params = {"learning_rate": 0.4, "max_leaf_nodes": 6, "n_iter_no_change": 3, "tol": 0.02}
    checkpoint = Checkpoint(tmp_path / "checkpoint", every=2)
    model = GradientBoostingRegressor(**params).set_callbacks(
        checkpoint, RunAtRound(5, kill_worker)
    )
    with pytest.raises(RuntimeError, match="was lost during the fit"):
        model.fit(scatter_round_robin(client, X), *make_dask_arrays(Y))
    assert boostcore.load(checkpoint.path).n_rounds == 4
    wait_for_worker_loss(client, initial_workers)
    model = checkpoint.resume(GradientBoostingRegressor(**params)).fit(*make_dask_arrays(X, Y))
    uninterrupted = boostcore.GradientBoostingRegressor(warm_start=True, **params).fit(X, Y)
    assert serialize_model(model) == serialize_model(uninterrupted)
    assert model.n_estimators_ > 5


def test_worker_loss_without_callbacks_raises(disposable_client):
    client, initial_workers = disposable_client, set(disposable_client.nthreads())

    def exit_in_second_round(y, raw):
        if len(y) == 2990 and raw.any():
            os._exit(1)
        return raw - y, np.ones_like(raw)

    with pytest.raises(RuntimeError, match="was lost during the fit"):
        GradientBoostingRegressor(loss=exit_in_second_round, n_estimators=9).fit(
            scatter_round_robin(client, X), *make_dask_arrays(Y)
        )
    wait_for_worker_loss(client, initial_workers)


def test_fit_supports_tls_cluster():
    with (
        make_cluster(2, security=Security.temporary(), protocol="tls") as cluster,
        Client(cluster) as client,
    ):
        assert all(address.startswith("tls://") for address in client.nthreads())
        model = GradientBoostingRegressor(n_estimators=3).fit(
            scatter_round_robin(client, X), *make_dask_arrays(Y)
        )
    assert serialize_model(model) == serialize_model(model.to_local().fit(X, Y))


def test_fit_requires_client_but_predict_does_not():
    model = GradientBoostingRegressor(n_estimators=2)
    with pytest.raises(RuntimeError, match="Start a Dask Client"):
        model.fit(*make_dask_arrays(X, Y))
    np.testing.assert_array_equal(
        model.fit(X, Y).predict(*make_dask_arrays(X)).compute(), model.predict(X)
    )
