"""Cases for other losses, constraints and validation metrics, in each library's parameters."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics

from bench.datasets import DatasetSpec, TrainTestSplit, make_spec
from bench.harness import BenchmarkCase
from bench.libraries import QUERY_ROWS, LibraryParams, make_boosting_libraries

N_TEST_QUERIES = 50  # of a real ranking table

type Transform = Callable[[TrainTestSplit], TrainTestSplit]


def make_case(
    name: str, spec: DatasetSpec, params: LibraryParams, transform: Transform | None = None
) -> BenchmarkCase:
    libraries = make_boosting_libraries(params)
    del libraries["hessboost quantized"]
    if "monotonic_cst" in params.boostcore:
        del libraries["LightGBM quantized"]  # LightGBM rejects this combination
    return BenchmarkCase(f"{name}, {spec.name}", spec, libraries, transform)


def use_metric(metric: Callable[..., float], **options: float) -> Transform:
    return lambda data: replace(data, metric=partial(metric, data.y_test, **options))


def compute_huber_loss(y: np.ndarray, predictions: np.ndarray, delta: float) -> float:
    errors = np.abs(y - predictions)
    clipped_errors = np.minimum(errors, delta)
    return np.mean(clipped_errors * (errors - clipped_errors / 2))


def compute_ndcg_loss(relevance: np.ndarray, scores: np.ndarray, qid: np.ndarray) -> float:
    """Return 1 - mean NDCG@10, with ties ranked pessimistically, and 1 for all-zero queries."""
    values = []
    for query in np.unique(qid):
        gains, query_scores = 2.0 ** relevance[qid == query] - 1, scores[qid == query]
        ranked, ideal = gains[np.lexsort((gains, -query_scores))][:10], np.sort(gains)[::-1][:10]
        discounts = 1 / np.log2(np.arange(len(ideal)) + 2)
        values.append(ranked @ discounts / (ideal @ discounts) if ideal.any() else 1.0)
    return 1 - np.mean(values)


def convert_to_counts(data: TrainTestSplit) -> TrainTestSplit:
    """Replace a generated target y by Poisson samples with mean exp(y / 3)."""
    rng = np.random.default_rng(0)
    y, y_test = (rng.poisson(np.exp(values / 3)) * 1.0 for values in (data.y, data.y_test))
    return use_metric(metrics.mean_poisson_deviance)(replace(data, y=y, y_test=y_test))


def convert_to_ranking(data: TrainTestSplit) -> TrainTestSplit:
    """Split a real table again by its `query` column, or group generated rows into queries."""
    if isinstance(data.X, pd.DataFrame):
        table = pd.concat([data.X, data.X_test]).copy().assign(y=np.r_[data.y, data.y_test])
        table = table.sort_values("query", kind="stable")
        is_test = table["query"].isin(data.X_test["query"].unique()[:N_TEST_QUERIES]).to_numpy()
        qid, y = table.pop("query").to_numpy(), table.pop("y").to_numpy()
        X = table.to_numpy(np.float32)
        data = TrainTestSplit(X[~is_test], y[~is_test], X[is_test], y[is_test], 0)
        qid, qid_test = qid[~is_test], qid[is_test]
    else:
        qid, qid_test = (np.arange(len(y)) // QUERY_ROWS for y in (data.y, data.y_test))
    metric = partial(compute_ndcg_loss, data.y_test, qid=qid_test)
    return replace(data, n_classes=0, qid=qid, metric=metric)


def make_huber_case(spec: DatasetSpec, delta: float) -> BenchmarkCase:
    params = LibraryParams(
        {"loss": "huber", "huber_delta": delta},
        {"objective": "huber", "alpha": delta},
        {"objective": "reg:pseudohubererror", "huber_slope": delta},
    )
    return make_case("Huber", spec, params, use_metric(compute_huber_loss, delta=delta))


def make_log_link_case(loss: str, spec: DatasetSpec) -> BenchmarkCase:
    power, objective = {
        "poisson": (1, "count:poisson"),
        "tweedie": (1.5, "reg:tweedie"),
        "gamma": (2, "reg:gamma"),
    }[loss]
    params = LibraryParams(
        {"loss": loss}, {"objective": loss}, {"objective": objective, "min_child_weight": 1}
    )
    return make_case(loss, spec, params, use_metric(metrics.mean_tweedie_deviance, power=power))


def make_monotonic_case(spec: DatasetSpec, signs: list[int]) -> BenchmarkCase:
    params = LibraryParams(
        {"monotonic_cst": signs},
        {"monotone_constraints": signs},
        {"monotone_constraints": tuple(signs)},
    )
    return make_case("monotonic", spec, params)


def make_metric_params(boostcore: str, lightgbm: str, xgboost: str) -> LibraryParams:
    return LibraryParams({"scoring": boostcore}, {"metric": lightgbm}, {"eval_metric": xgboost})


ABSOLUTE_ERROR = LibraryParams(
    {"loss": "absolute_error"}, {"objective": "l1"}, {"objective": "reg:absoluteerror"}
)
QUANTILE = LibraryParams(
    {"loss": "quantile", "quantile": 0.9},
    {"objective": "quantile", "alpha": 0.9},
    {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
)
RANKING = LibraryParams(
    {},
    {"objective": "lambdarank", "eval_at": [10]},
    {"objective": "rank:ndcg", "min_child_weight": 1e-3},
)
FEATURE_GROUPS = [list(range(10)), list(range(10, 20))]
INTERACTIONS = LibraryParams(
    {"interaction_cst": FEATURE_GROUPS},
    {"interaction_constraints": FEATURE_GROUPS},
    {"interaction_constraints": str(FEATURE_GROUPS)},
)
NDCG = RANKING.merge_with(make_metric_params("ndcg", "ndcg", "ndcg@10"))

REGRESSION, BINARY, GRADED = (make_spec(300_000, 20, n_classes) for n_classes in (0, 2, 5))
DIAMONDS = DatasetSpec("diamonds")
LOSS_CASES = [
    *(
        make_case(name, spec, params, transform)
        for name, params, transform in [
            ("absolute error", ABSOLUTE_ERROR, use_metric(metrics.mean_absolute_error)),
            ("quantile", QUANTILE, use_metric(metrics.mean_pinball_loss, alpha=0.9)),
        ]
        for spec in (DIAMONDS, REGRESSION)
    ),
    make_huber_case(DIAMONDS, 2000.0),
    make_huber_case(REGRESSION, 1.0),
    make_log_link_case("poisson", DatasetSpec("fremtpl2_freq")),
    replace(make_log_link_case("poisson", REGRESSION), transform=convert_to_counts),
    make_log_link_case("gamma", DIAMONDS),
    make_log_link_case("tweedie", DatasetSpec("bemtpl97_amount")),
    make_case("ranking", DatasetSpec("lgbm_rank"), RANKING, convert_to_ranking),
    make_case("ranking", GRADED, RANKING, convert_to_ranking),
    make_monotonic_case(DIAMONDS, [1] + [0] * 5 + [1] * 3),
    make_monotonic_case(BINARY, [1] * 12 + [0] * 8),
    make_case("interactions", REGRESSION, INTERACTIONS),
    make_case("AUC", DatasetSpec("adult"), make_metric_params("auc", "auc", "auc")),
    make_case("error", BINARY, make_metric_params("error", "binary_error", "error")),
    make_case("RMSE", DIAMONDS, make_metric_params("rmse", "rmse", "rmse")),
    make_case("MAE", REGRESSION, make_metric_params("mae", "l1", "mae")),
    make_case("NDCG", GRADED, NDCG, convert_to_ranking),
]
