"""Sparse input must give exactly the model of the equivalent dense input."""

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model, discretize_target, make_sparse_features
from hypothesis import given, settings
from hypothesis import strategies as st
from peak_memory import measure_peak_bytes
from scipy import sparse
from sklearn.base import clone, is_classifier

import boostcore
from boostcore import Dataset, GradientBoostingClassifier, GradientBoostingRegressor

ESTIMATORS = [
    GradientBoostingRegressor(n_estimators=8, min_samples_leaf=3),
    GradientBoostingRegressor(n_estimators=5, loss="huber", subsample=0.6, max_features=0.5),
    GradientBoostingClassifier(n_estimators=8, early_stopping=True, max_features_per_tree=0.6),
    GradientBoostingClassifier(n_estimators=3, max_bins=2000, categorical_features=[1, 7]),
    boostcore.DecisionTreeClassifier(min_samples_leaf=2),
    boostcore.DecisionTreeRegressor(max_leaf_nodes=40),
    boostcore.RandomForestClassifier(3, oob_score=True),
    boostcore.RandomForestRegressor(3, max_features=0.3, min_samples_leaf=3),
    boostcore.ExtraTreesClassifier(3, min_samples_leaf=2),
    boostcore.ExtraTreesRegressor(2),
    boostcore.BaggingRegressor(n_estimators=2, max_features=0.5),
    boostcore.AdaBoostClassifier(n_estimators=10),
    boostcore.AdaBoostRegressor(n_estimators=4),
]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_sparse_fit_matches_dense_fit(estimator, is_weighted):
    X, y = make_sparse_features(9000, 90)
    y = discretize_target(y, 3) if is_classifier(estimator) else y
    weights = np.random.default_rng(0).random(len(y)).round(1) * 3 if is_weighted else None
    dense_fit = clone(estimator).fit(X, y, weights)
    sparse_fit = clone(estimator).fit(sparse.csr_array(X), y, weights)
    assert_same_model(sparse_fit, dense_fit)
    np.testing.assert_equal(sparse_fit.model_.history, dense_fit.model_.history)
    assert getattr(sparse_fit, "oob_score_", 0) == getattr(dense_fit, "oob_score_", 0)
    expected = dense_fit.model_.predict_raw(X)
    np.testing.assert_array_equal(sparse_fit.model_.predict_raw(sparse.csr_array(X)), expected)
    *_, last_stage = sparse_fit.model_.staged_raw(sparse.csc_array(X))
    np.testing.assert_allclose(last_stage, expected)


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.sampled_from([40, 700, 5000]),
    st.fixed_dictionaries(
        {
            "min_samples_leaf": st.sampled_from([1, 4, 15]),
            "min_child_weight": st.sampled_from([0, 1e-3, 3]),
            "l1_regularization": st.sampled_from([0, 2]),
            "l2_regularization": st.sampled_from([0, 1, 50]),
            "learning_rate": st.sampled_from([0.1, 1]),
            "max_leaf_nodes": st.sampled_from([5, 60]),
            "monotonic_cst": st.sampled_from([None, {0: -1, 8: 1, 9: 1, 12: -1}]),
            "interaction_cst": st.sampled_from([None, [range(0, 40, 2)]]),
        }
    ),
)
def test_sparse_gain_bounds_never_prune_best_split(seed, n_rows, params):
    X, y = make_sparse_features(n_rows, 40, seed)
    estimator_class = GradientBoostingClassifier if seed % 2 else GradientBoostingRegressor
    y = discretize_target(y, 2) if seed % 2 else np.r_[10.0 ** (seed % 7), y[1:]]
    fits = [
        estimator_class(n_estimators=4, **params).fit(features, y)
        for features in (X, sparse.csr_array(X))
    ]
    assert_same_model(*fits)


def test_sparse_fit_matches_dense_with_unpacked_histograms():
    X, y = make_sparse_features(90_000, 60)
    model = GradientBoostingClassifier(n_estimators=3)
    fits = [clone(model).fit(features, y > 1) for features in (X, sparse.csr_array(X))]
    assert_same_model(*fits)


def make_noncanonical_sparse(X):
    """Return X in CSC format with duplicate entries, descending indices and explicit zeros."""
    rows, columns = np.nonzero((X != 0) | (np.arange(len(X)) % 50 == 0)[:, None])
    order = np.lexsort((-rows, columns)).repeat(2)
    indptr = np.searchsorted(columns[order], np.arange(X.shape[1] + 1))
    return sparse.csc_matrix((X[rows, columns][order] / 2, rows[order], indptr), X.shape)


SPARSE_FORMATS = {
    **{
        name: getattr(sparse, name)
        for name in ("csr_matrix", "csc_array", "coo_array", "lil_matrix", "dok_array", "bsr_array")
    },
    "noncanonical_csc": make_noncanonical_sparse,
    "noncanonical_csr": lambda X: make_noncanonical_sparse(X.T).T,
    "pandas": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("sparse_format", SPARSE_FORMATS)
def test_every_sparse_format_matches_dense(sparse_format):
    X, y = make_sparse_features(500, 30)
    model = GradientBoostingRegressor(n_estimators=5, min_samples_leaf=2)
    dense_fit, X_sparse = clone(model).fit(X, y), SPARSE_FORMATS[sparse_format](X)
    assert_same_model(model.fit(X_sparse, y), dense_fit)
    np.testing.assert_array_equal(model.predict(X_sparse), dense_fit.predict(X))
    if sparse_format == "noncanonical_csc":
        np.testing.assert_array_equal(X_sparse.indices, make_noncanonical_sparse(X).indices)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f4", "g"])
def test_every_sparse_dtype_matches_dense(dtype):
    X, y = make_sparse_features(500, 30)
    X = np.nan_to_num(abs(X)).clip(0, 99).astype(dtype)
    model = GradientBoostingRegressor(n_estimators=3, min_samples_leaf=2)
    assert_same_model(clone(model).fit(sparse.csr_array(X), y), model.fit(X, y))


def test_all_zero_matrix_predicts_mean():
    X = sparse.csr_array((50, 4))
    for estimator in (GradientBoostingRegressor(), boostcore.RandomForestRegressor(2)):
        assert estimator.fit(X, np.full(50, 2.0)).predict(X).tolist() == [2] * 50


def test_dense_dataset_reuses_bins_of_sparse_reference():
    X, y = make_sparse_features(2000, 40)
    training = Dataset(sparse.csr_array(X), y)
    model = GradientBoostingRegressor(n_estimators=5, min_samples_leaf=2)
    model.fit(training[::2], X_val=Dataset(X[1::2], y[1::2], reference=training))
    np.testing.assert_array_equal(model.predict(training[1::2]), model.predict(X[1::2]))


@pytest.mark.parametrize(
    "estimator",
    [
        GradientBoostingRegressor(n_estimators=3, min_samples_leaf=2, early_stopping=True),
        boostcore.RandomForestRegressor(2, max_depth=9, max_features="sqrt"),
        boostcore.AdaBoostRegressor(n_estimators=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_sparse_input_is_never_densified(estimator):
    X = sparse.random_array((100_000, 20_000), density=5e-5, format="csr", rng=0)
    peak = measure_peak_bytes(lambda: estimator.fit(X, X.sum(axis=1)).predict(X))
    # A dense matrix with one byte per element would take 2 GB.
    assert peak < 100e6
