"""AdaBoost, forests, bagging and stacking against scikit-learn, oneDAL and LightGBM."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from bench.datasets import DatasetSpec, TrainTestSplit, encode_as_floats, make_spec
from bench.harness import BenchmarkCase, Predictor, run_cases
from bench.libraries import QUANTIZED, LibraryParams, fit_lightgbm

N_ESTIMATORS = 100
ENSEMBLE_MODULES = {
    "boostcore": "boostcore",
    "scikit-learn": "sklearn.ensemble",
    "oneDAL": "sklearnex.ensemble",
}

type EstimatorFactory = Callable[[str, str, int], Any]  # library, class name suffix, thread count


def fit_estimator(
    make_estimator: EstimatorFactory, library: str, data: TrainTestSplit, n_threads: int
) -> Predictor:
    estimator = make_estimator(library, data.estimator_suffix, n_threads)
    if library == "boostcore":
        return estimator.fit(data.X, data.y).predict
    estimator.fit(encode_as_floats(data.X), data.y)
    dtype = data.y.dtype if data.n_classes else float
    return lambda X: estimator.predict(encode_as_floats(X)).astype(dtype)


def get_class(library: str, name: str) -> type:
    is_sklearn_tree = library != "boostcore" and name.startswith("DecisionTree")
    return getattr(
        import_module("sklearn.tree" if is_sklearn_tree else ENSEMBLE_MODULES[library]), name
    )


def make_adaboost(library: str, suffix: str, n_threads: int, max_depth: int, **params: str) -> Any:
    weak_learner = get_class(library, f"DecisionTree{suffix}")(max_depth=max_depth)
    thread_params = {"n_jobs": n_threads} if library == "boostcore" else {}
    return get_class(library, f"AdaBoost{suffix}")(
        weak_learner, n_estimators=N_ESTIMATORS, random_state=0, **thread_params, **params
    )


def make_bagged(library: str, suffix: str, n_threads: int, family: str) -> Any:
    estimator_class = get_class(library, family + suffix)
    return estimator_class(n_estimators=N_ESTIMATORS, n_jobs=n_threads, random_state=0)


def make_stack(library: str, suffix: str, n_threads: int) -> Any:
    estimators = [
        (family, make_bagged(library, suffix, n_threads, family))
        for family in ("RandomForest", "ExtraTrees")
    ]
    if library == "boostcore":
        booster = get_class(library, f"GradientBoosting{suffix}")(preset="plain", n_jobs=n_threads)
    else:
        booster_class = get_class(library, f"HistGradientBoosting{suffix}")
        booster = booster_class(l2_regularization=1, early_stopping=False)
    return get_class(library, f"Stacking{suffix}")([*estimators, ("booster", booster)])


def fit_reference_real_adaboost(data: TrainTestSplit, n_threads: int, max_depth: int) -> Predictor:
    """Run Real AdaBoost, which scikit-learn lacks, as a minimal loop over its trees."""
    X, weights, trees = encode_as_floats(data.X), np.ones(len(data.y)), []

    def predict_scores(tree: DecisionTreeClassifier, X: np.ndarray) -> np.ndarray:
        class_weights = tree.tree_.value[:, 0] * tree.tree_.weighted_n_node_samples[:, None]
        log_weights = np.log(class_weights + 0.5)
        return (log_weights - log_weights.mean(axis=1, keepdims=True))[tree.apply(X)]

    for _ in range(N_ESTIMATORS):
        trees.append(DecisionTreeClassifier(max_depth=max_depth).fit(X, data.y, weights))
        weights *= np.exp(-predict_scores(trees[-1], X)[np.arange(len(X)), data.y])
        weights /= weights.mean()
    return lambda X: sum(map(partial(predict_scores, X=encode_as_floats(X)), trees)).argmax(axis=1)


def fit_lightgbm_stumps(data: TrainTestSplit, n_threads: int, **overrides: Any) -> Predictor:
    params = LibraryParams(n_leaves=2)
    predict = fit_lightgbm(data, n_threads, params, learning_rate=1.0, **overrides)
    return lambda X: (predict(X) > 0.5).astype(int)


def resolve_spec(table: DatasetSpec | str) -> DatasetSpec:
    return DatasetSpec(table) if isinstance(table, str) else table


def make_case(
    make_estimator: EstimatorFactory, table: DatasetSpec | str, *baselines: str, detail: str = ""
) -> BenchmarkCase:
    libraries = {
        library: partial(fit_estimator, make_estimator, library)
        for library in ("boostcore", *baselines)
    }
    spec = resolve_spec(table)
    return BenchmarkCase(spec.name + detail, spec, libraries)


def make_adaboost_case(table: DatasetSpec | str, max_depth: int) -> BenchmarkCase:
    make_estimator = partial(make_adaboost, max_depth=max_depth)
    return make_case(make_estimator, table, "scikit-learn", detail=f", depth {max_depth}")


def make_real_adaboost_case(table: DatasetSpec | str, max_depth: int) -> BenchmarkCase:
    make_estimator = partial(make_adaboost, max_depth=max_depth, algorithm="real")
    case = make_case(make_estimator, table, detail=f", depth {max_depth}, real")
    case.libraries["scikit-learn"] = partial(fit_reference_real_adaboost, max_depth=max_depth)
    return case


def make_stump_case(table: DatasetSpec | str) -> BenchmarkCase:
    case = make_case(partial(make_adaboost, max_depth=1), table)
    case.libraries["LightGBM"] = fit_lightgbm_stumps
    case.libraries["LightGBM quantized"] = partial(fit_lightgbm_stumps, **QUANTIZED)
    return case


def make_bagged_cases(
    family: str, tables: list[DatasetSpec | str], *baselines: str
) -> list[BenchmarkCase]:
    return [make_case(partial(make_bagged, family=family), table, *baselines) for table in tables]


SMALL, MEDIUM, LARGE = (make_spec(n_rows, 20) for n_rows in (1000, 20_000, 150_000))
ADABOOST_CASES = [
    *(make_adaboost_case(table, 1) for table in (LARGE, SMALL, "higgs_7k", "adult", "covertype")),
    *(make_adaboost_case(table, 5) for table in (MEDIUM, "spambase", "vehicle", "letter")),
    make_adaboost_case(make_spec(20_000, 20, 10), 3),
    make_real_adaboost_case(MEDIUM, 1),
    make_real_adaboost_case("spambase", 1),
    make_real_adaboost_case("letter", 5),
    make_adaboost_case(make_spec(50_000, 20, 0), 3),
    *(make_adaboost_case(table, 3) for table in ("california_housing", "diamonds", "ames")),
]
STUMP_TABLES = [make_spec(1_000_000, 20), LARGE, "higgs_7k", "adult", "weather_aus"]
FOREST_TABLES = [
    *(SMALL, LARGE, make_spec(20_000, 20, 0), "vehicle", "spambase", "higgs_7k", "letter"),
    *("adult", "california_housing", "diamonds", "fashion_mnist_30k", "covertype"),
]
BAGGING_TABLES = [SMALL, MEDIUM, "letter", "adult", "california_housing"]
STACKING_TABLES = ["higgs_7k", "adult", "california_housing"]
CASES = {
    "adaboost": ADABOOST_CASES,
    "stumps": list(map(make_stump_case, STUMP_TABLES)),
    "random-forest": make_bagged_cases("RandomForest", FOREST_TABLES, "scikit-learn", "oneDAL"),
    "extra-trees": make_bagged_cases(
        "ExtraTrees", [*BAGGING_TABLES, LARGE], "scikit-learn", "oneDAL"
    ),
    "bagging": make_bagged_cases("Bagging", BAGGING_TABLES, "scikit-learn"),
    "stacking": [make_case(make_stack, table, "scikit-learn") for table in STACKING_TABLES],
}
SECTIONS = {name: partial(run_cases, cases) for name, cases in CASES.items()}
