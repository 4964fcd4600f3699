"""Gradient boosting on two single-thread Dask workers, with the table already on the workers."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, wait
from sklearn.metrics import log_loss

import boostcore.dask
from bench.datasets import generate_table
from bench.harness import Options, Predictor, print_header, print_row, time_call
from bench.libraries import (
    LEARNING_RATE,
    MAX_BINS,
    N_ROUNDS,
    QUANTIZED,
    make_lightgbm_params,
    make_xgboost_params,
)
from boostcore.dask.communicator import DaskCommunicator

N_COLUMNS, N_PARTITIONS, N_LEAVES, TRAFFIC_ROUNDS = 28, 8, 31, 30


def fit_dask_boostcore(X: Any, y: Any, **overrides: Any) -> Predictor:
    params = {"preset": "plain", "n_estimators": N_ROUNDS} | overrides
    return boostcore.dask.GradientBoostingClassifier(**params).fit(X, y).predict_proba


def fit_dask_lightgbm(X: Any, y: Any, **overrides: Any) -> Predictor:
    import lightgbm

    params = make_lightgbm_params(2, 1, N_LEAVES) | overrides
    estimator = lightgbm.DaskLGBMClassifier(n_estimators=N_ROUNDS, tree_learner="data", **params)
    return estimator.fit(X, y).booster_.predict


def fit_dask_xgboost(X: Any, y: Any) -> Predictor:
    import xgboost.dask

    client = Client.current()
    matrix = xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=MAX_BINS)
    result = xgboost.dask.train(client, make_xgboost_params(2, 1, N_LEAVES), matrix, N_ROUNDS)
    return result["booster"].inplace_predict


LIBRARIES = {
    "boostcore.dask": fit_dask_boostcore,
    "lightgbm.dask": fit_dask_lightgbm,
    "lightgbm.dask, quantized": partial(fit_dask_lightgbm, **QUANTIZED),
    "xgboost.dask": fit_dask_xgboost,
    "boostcore.dask, sampled": partial(
        fit_dask_boostcore, preset="auto", learning_rate=LEARNING_RATE, max_leaf_nodes=N_LEAVES
    ),
}


def install_traffic_counter() -> None:
    """Make this worker count the messages that it sends, and the bytes of their arrays."""
    send, DaskCommunicator.traffic = DaskCommunicator.send, Counter()

    def send_and_count(communicator: DaskCommunicator, peer: int, message: Any) -> None:
        DaskCommunicator.traffic.update(messages=1, bytes=getattr(message, "nbytes", 0))
        send(communicator, peer, message)

    DaskCommunicator.send = send_and_count


def measure_traffic(client: Client, fit: Callable[[], object]) -> np.ndarray:
    """Return the maximum messages and bytes that a worker sends during `fit`."""
    client.run(lambda: DaskCommunicator.traffic.clear())
    fit()
    traffic_by_worker = client.run(lambda: list(DaskCommunicator.traffic.values()))
    return np.max(list(traffic_by_worker.values()), axis=0)


def generate_on_workers(client: Client, n_rows: int) -> list[da.Array]:
    size, workers = n_rows // N_PARTITIONS, list(client.nthreads())
    tables = [
        client.submit(generate_table, size, N_COLUMNS, seed, workers=workers[seed % len(workers)])
        for seed in range(N_PARTITIONS)
    ]
    X = [da.from_delayed(dask.delayed(table)[0], (size, N_COLUMNS), "f4") for table in tables]
    y = [da.from_delayed(dask.delayed(table)[1], (size,), "i4") for table in tables]
    arrays = client.persist([da.concatenate(X), da.concatenate(y)])
    wait(arrays)
    return arrays


def report_fit(label: str, fit: Callable[[], Predictor]) -> None:
    X_test, y_test = generate_table(100_000, N_COLUMNS, N_PARTITIONS)
    seconds, predict = time_call(fit)
    print_row(label, seconds, f"{log_loss(y_test, predict(X_test)):.4f}")


def run_cluster(options: Options) -> None:
    # Work stealing could leave the workers with unequal numbers of rows.
    dask.config.set({"distributed.scheduler.work-stealing": False})
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        X, y = generate_on_workers(client, options.n_rows or 4_000_000)
        warm_up_table = generate_on_workers(client, 8000)
        print_header("Library", "Seconds", "Test loss")
        for label in filter(options.is_selected, LIBRARIES):
            LIBRARIES[label](*warm_up_table)  # keeps imports out of the timing
            report_fit(label, partial(LIBRARIES[label], X, y))
        local_fit = partial(fit_dask_boostcore, *dask.compute(X, y), n_jobs=2)
        report_fit("boostcore in one process, on two threads", local_fit)

        client.run(install_traffic_counter)
        print_header("Sent by a worker", "Messages per round", "MB", "Messages in set-up", "MB")
        for label in ("boostcore.dask", "boostcore.dask, sampled"):
            short_fit, long_fit = (
                measure_traffic(client, partial(LIBRARIES[label], X, y, n_estimators=n_rounds))
                / [1, 1e6]
                for n_rounds in (1, 1 + TRAFFIC_ROUNDS)
            )
            per_round = (long_fit - short_fit) / TRAFFIC_ROUNDS
            print_row(label, *per_round, *(short_fit - per_round))


SECTIONS = {"cluster": run_cluster}
