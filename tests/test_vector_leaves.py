"""Trees with vector leaves: one tree a round, with a value for every output in each leaf."""

import numpy as np
import pytest
from datasets import (
    assert_same_model,
    discretize_target,
    make_mixed_features,
    make_regression,
    make_sparse_features,
)
from hypothesis import given
from hypothesis import strategies as st
from reference_gradient import compute_probabilities, get_leaf_values
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from boostcore import GradientBoostingClassifier as Classifier
from boostcore import GradientBoostingRegressor as Regressor

X, Y = make_regression(1500)
LABELS, TARGETS = discretize_target(Y, 4), np.c_[Y, 1000 * Y**2, X[:, 0]]


def compute_weighted_derivatives(y, raw):
    return (raw - y) * [1, 2, 3], np.ones_like(raw) * [1, 2, 3]


def compute_reference_derivatives(loss, y, raw):
    if loss == "log_loss":
        probabilities, n_classes = compute_probabilities(raw), raw.shape[1]
        hessians = probabilities * (1 - probabilities) * n_classes / (n_classes - 1)
        return probabilities - np.eye(n_classes)[y], hessians
    return (raw - y, np.ones_like(raw)) if loss == "squared_error" else loss(y, raw)


@given(
    seed=st.integers(0, 1000),
    n_rows=st.integers(100, 5000),
    loss=st.sampled_from(["log_loss", "squared_error", compute_weighted_derivatives]),
    is_weighted=st.booleans(),
    subsample=st.sampled_from([1.0, 0.5]),
    n_jobs=st.integers(1, 3),
)
def test_leaf_values_are_newton_steps_of_all_rows(
    seed, n_rows, loss, is_weighted, subsample, n_jobs
):
    features, y, cat_features = make_mixed_features(n_rows, seed)
    y = discretize_target(y, 5) if loss == "log_loss" else np.c_[y, 1e4 * y**2, np.sin(y)]
    weights = 1 + np.random.default_rng(seed).random(n_rows) * 5 * is_weighted
    estimator = (Classifier if loss == "log_loss" else Regressor)(
        preset="plain",
        loss=loss,
        n_estimators=3,
        vector_leaves=True,
        subsample=subsample,
        categorical_features=cat_features,
        n_jobs=n_jobs,
        random_state=seed,
    )
    model = estimator.fit(features, y, weights).model_
    assert len(model.trees) == 3
    raw = np.tile(model.base, (n_rows, 1))
    for index, leaves in enumerate(model.apply(features).T):
        gradients, hessians = compute_reference_derivatives(loss, y, raw)
        tolerance = 1e-6 * abs(gradients).max(axis=0) + 1e-9
        for leaf in np.unique(leaves):
            rows = leaves == leaf
            expected = -0.1 * weights[rows] @ gradients[rows] / (weights[rows] @ hessians[rows] + 1)
            actual = get_leaf_values(model.trees[index], leaf, raw.shape[1])
            assert (abs(actual - expected) <= tolerance).all()
            raw[rows] += actual
    np.testing.assert_allclose(model.predict_raw(features), raw)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_recorded_losses_match_predictions(convert):
    features, y = make_sparse_features(3000, 30)
    train, test, labels = (
        convert(features[:2000]),
        convert(features[2000:]),
        discretize_target(y, 4),
    )
    model = Classifier(n_estimators=8, vector_leaves=True, early_stopping=False)
    model.fit(train, labels[:2000], X_val=test, y_val=labels[2000:])
    actual = [model.history_[name][-1] for name in ("train_loss", "validation_loss")]
    expected = [
        log_loss(labels[:2000], model.predict_proba(train)),
        log_loss(labels[2000:], model.predict_proba(test)),
    ]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_vector_leaves_lower_the_default_loss_on_many_classes():
    features, y = make_classification(
        4000, 12, n_informative=8, n_classes=12, n_clusters_per_class=1, random_state=0
    )
    default, per_class = (
        Classifier(vector_leaves=value).fit(features[:1000], y[:1000]) for value in ("auto", False)
    )
    assert default.model_.trees_per_round * 12 == per_class.model_.trees_per_round
    losses = [
        log_loss(y[1000:], fit.predict_proba(features[1000:])) for fit in (default, per_class)
    ]
    assert losses[0] < losses[1]


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (Classifier(preset="plain", n_estimators=5), LABELS),
        (Classifier(n_estimators=20), LABELS),
        (Classifier(n_estimators=20, early_stopping=True), LABELS),
        (Regressor(learning_rate=0.5), TARGETS),
    ],
)
def test_few_rounds_and_several_targets_default_to_one_tree_per_output(estimator, y):
    assert estimator.fit(X, y).params_["vector_leaves"] is False


def test_pilot_fit_has_the_leaf_form_of_the_final_fit():
    default, per_class = (
        Classifier(n_estimators=200, vector_leaves=value).fit(X[:300], LABELS[:300])
        for value in ("auto", False)
    )
    assert_same_model(default, per_class)


def test_splits_serve_targets_of_small_variance():
    model = Regressor(vector_leaves=True, n_estimators=60).fit(X, TARGETS)
    assert np.corrcoef(model.predict(X)[:, 2], X[:, 0])[0, 1] > 0.99


def test_warm_start_equals_one_fit():
    params = {"preset": "plain", "vector_leaves": True, "learning_rate_growth": 0.2}
    continued = Classifier(n_estimators=4, warm_start=True, **params).fit(X, LABELS)
    continued.set_params(n_estimators=9).fit(X, LABELS)
    assert_same_model(continued, Classifier(n_estimators=9, **params).fit(X, LABELS))


def test_warm_start_with_linear_leaves_replaces_automatic_vector_leaves():
    model = Classifier(warm_start=True).fit(X[:300], LABELS[:300])
    assert model.params_["vector_leaves"]
    model.set_params(linear_leaves=True, early_stopping=False, n_estimators=model.n_estimators_ + 2)
    assert not model.fit(X[:300], LABELS[:300]).params_["vector_leaves"]
    assert model.model_.trees.linear_terms is not None


@pytest.mark.parametrize("starts_with_vectors", [False, True])
def test_training_continues_with_the_other_leaf_form(starts_with_vectors):
    params = {"preset": "plain", "n_estimators": 3}
    initial = Classifier(vector_leaves=starts_with_vectors, **params).fit(X, LABELS).model_
    continued = Classifier(vector_leaves=not starts_with_vectors, **params)
    model = continued.fit(X, LABELS, init_model=initial).model_
    np.testing.assert_array_equal(model.predict_raw(X, rounds=(0, 3)), initial.predict_raw(X))
    losses = [
        log_loss(LABELS, probabilities) for probabilities in continued.staged_predict_proba(X)
    ]
    np.testing.assert_allclose(losses, model.history["train_loss"], rtol=1e-5)
    assert len(losses) == 6


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"loss": "absolute_error"}, "loss='absolute_error'"),
        ({"monotonic_cst": {0: 1}}, "monotonic_cst"),
        ({"linear_leaves": True}, "linear_leaves"),
    ],
)
def test_unsupported_combination_raises(params, cause):
    with pytest.raises(ValueError, match=f"vector_leaves=True.*{cause}|{cause}.*vector_leaves"):
        Regressor(vector_leaves=True, **params).fit(X, TARGETS)
