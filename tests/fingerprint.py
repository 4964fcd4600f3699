"""Print a SHA-256 digest of a set of models that together exercise every kernel.

The digest must be identical for every thread count, instruction set and platform.
"""

import hashlib
from itertools import chain

import numpy as np
from datasets import COLUMN_TYPES, discretize_target, make_mixed_features, make_sparse_features
from scipy import sparse
from sklearn.base import clone

import boostcore
from boostcore import GradientBoostingClassifier, GradientBoostingRegressor

# (n_rows, n_classes, is_weighted, params). n_classes=0 selects regression.
BOOSTING_CASES = [
    (1500, 0, False, {"l1_regularization": 2.0, "max_bins": 600}),
    (1500, 5, True, {"subsample": 0.7, "max_features": 0.5}),
    (9000, 2, False, {"max_features_per_tree": 0.3, "early_stopping": True}),
    (9000, 0, True, {"max_depth": 6, "max_leaf_nodes": None}),
    (70_000, 0, False, {}),
    (70_000, 3, False, {"l1_regularization": 0.5}),
    (70_000, 2, True, {}),
    (20_000, 5, True, {"vector_leaves": True, "learning_rate_growth": 0.5}),
]

_ENTROPY_TREE = boostcore.DecisionTreeClassifier(
    max_depth=4, criterion="entropy", min_samples_leaf=3
)
_EARLY_STOPPING_PARAMS = {"scoring": "auc", "early_stopping": True}
# (n_rows, n_classes, estimator). Cases with an odd n_rows use sample weights.
OTHER_CASES = [
    (20_000, 2, boostcore.AdaBoostClassifier(n_estimators=30)),
    (20_001, 4, boostcore.AdaBoostClassifier(_ENTROPY_TREE, n_estimators=4, algorithm="real")),
    (9001, 0, boostcore.AdaBoostRegressor(n_estimators=5, loss="exponential")),
    (9000, 0, boostcore.AdaBoostRegressor(n_estimators=5, resample=False)),
    (9001, 0, GradientBoostingRegressor(n_estimators=4, loss="huber", monotonic_cst={0: 1})),
    (9000, 0, GradientBoostingRegressor(n_estimators=4, loss="quantile", quantile=[0.2, 0.7])),
    (9001, 7, GradientBoostingRegressor(n_estimators=4, loss="tweedie")),
    (
        9000,
        2,
        GradientBoostingClassifier(n_estimators=4, loss="exponential", **_EARLY_STOPPING_PARAMS),
    ),
    (9001, 0, GradientBoostingRegressor(n_estimators=4, linear_leaves=True)),
    (9000, 3, GradientBoostingClassifier(n_estimators=4, linear_leaves=True)),
    (9001, 5, boostcore.GradientBoostingRanker(n_estimators=4)),
    (9001, 3, boostcore.DecisionTreeClassifier(criterion="error", max_bins=5000)),
    (9000, 5, boostcore.RandomForestClassifier(4)),
    (9001, 0, boostcore.RandomForestRegressor(4, ccp_alpha=1e-4)),
    (9000, 2, boostcore.ExtraTreesClassifier(4)),
    (9001, 0, boostcore.ExtraTreesRegressor(4, min_samples_leaf=2)),
]


def make_weights(n_rows):
    return 1 / (np.random.default_rng(0).random(n_rows) + 0.01)


def iterate_boosting_results(n_jobs):
    """Yield the predictions, tree arrays and history of each of `BOOSTING_CASES`."""
    column_types = [*COLUMN_TYPES, *["continuous", "with_missing", "sparse", "sparse"] * 9]
    for n_rows, n_classes, is_weighted, params in BOOSTING_CASES:
        X, y, cat_features = make_mixed_features(n_rows, n_rows, column_types)
        weights = make_weights(n_rows) if is_weighted else None
        estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
        estimator = estimator_class(
            n_estimators=4, categorical_features=cat_features, n_jobs=n_jobs, **params
        )
        estimator.fit(X, discretize_target(y, n_classes) if n_classes else y, weights)
        yield estimator.predict_proba(X) if n_classes else estimator.predict(X)
        yield from estimator.model_.trees.get_arrays().values()
        yield from estimator.history_.values()


def iterate_other_results(n_jobs):
    """Yield the raw predictions, tree arrays and history of each of `OTHER_CASES`."""
    column_types = [*COLUMN_TYPES, *["continuous", "sparse"] * 3]
    for n_rows, n_classes, base_estimator in OTHER_CASES:
        X, y, cat_features = make_mixed_features(n_rows, n_rows, column_types)
        estimator = clone(base_estimator)
        estimator.set_params(categorical_features=cat_features, n_jobs=n_jobs)
        weights = make_weights(n_rows) if n_rows % 2 else None
        fit_params = {"qid": np.arange(n_rows) % 300} if hasattr(estimator, "ndcg_at") else {}
        estimator.fit(X, discretize_target(y, n_classes) if n_classes else y, weights, **fit_params)
        yield estimator.model_.predict_raw(X)
        yield from estimator.model_.trees.get_arrays().values()
        yield from estimator.model_.history.values()


def iterate_auto_preset_results(n_jobs):
    """Yield the predictions of a k-fold ensemble, and of a fit with gradient-based sampling."""
    X, y, cat_features = make_mixed_features(100_000, column_types=COLUMN_TYPES[:-1])
    params = {"learning_rate": 0.5, "max_leaf_nodes": 31, "categorical_features": cat_features}
    for n_rows, n_estimators in ((1000, "auto"), (100_000, 3)):
        estimator = GradientBoostingRegressor(n_estimators=n_estimators, n_jobs=n_jobs, **params)
        yield estimator.fit(X[:n_rows], y[:n_rows]).predict(X[:999])


def iterate_best_preset_results(n_jobs):
    """Yield the predictions and the derived features of a fit with `preset="best"`."""
    X, y, cat_features = make_mixed_features(500)
    model = GradientBoostingClassifier(
        preset="best", learning_rate=0.4, categorical_features=cat_features, n_jobs=n_jobs
    ).fit(X, discretize_target(y, 3))
    assert model.model_.derived_features
    yield model.predict_proba(X)
    yield from (feature.parameters for feature in model.model_.derived_features)


def iterate_sparse_results(n_jobs):
    """Yield the predictions of models that are fitted on a sparse matrix."""
    X, y = make_sparse_features(9000, 90)
    for estimator in (GradientBoostingRegressor(n_estimators=4), boostcore.ExtraTreesRegressor(2)):
        estimator.set_params(n_jobs=n_jobs).fit(sparse.csr_array(X), y)
        yield estimator.predict(sparse.csr_array(X))


def compute_fingerprint(n_jobs=None):
    """Return the hexadecimal SHA-256 digest of all results."""
    digest = hashlib.sha256()
    for array in chain(
        iterate_boosting_results(n_jobs),
        iterate_other_results(n_jobs),
        iterate_auto_preset_results(n_jobs),
        iterate_best_preset_results(n_jobs),
        iterate_sparse_results(n_jobs),
    ):
        digest.update(array.tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    print(compute_fingerprint())
