"""Dataset: binned training data that several fits can reuse."""

import pickle

import numpy as np
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features
from sklearn.model_selection import cross_val_score

from boostcore import Dataset, GradientBoostingClassifier, GradientBoostingRegressor

X, Y, CAT_FEATURES = make_mixed_features(2000)


@pytest.fixture(scope="module")
def dataset():
    return Dataset(X, Y, max_bins=100, categorical_features=CAT_FEATURES)


def make_regressor(**params):
    return GradientBoostingRegressor(n_estimators=10, **params)


def test_dataset_fit_matches_array_fit():
    weights, labels = np.arange(2000) % 4, discretize_target(Y, 3)
    options = {"max_bins": 300, "categorical_features": CAT_FEATURES}
    dataset = pickle.loads(pickle.dumps(Dataset(X, labels, weights, **options)))
    assert dataset.shape == X.shape
    binned = GradientBoostingClassifier(n_estimators=5).fit(dataset)
    raw = GradientBoostingClassifier(n_estimators=5, **options).fit(X, labels, weights)
    assert_same_model(binned, raw)
    np.testing.assert_array_equal(binned.predict_proba(dataset), raw.predict_proba(X))


def test_dataset_copies_target_and_allows_override():
    y = Y.copy()
    dataset = Dataset(X, y)
    y[:] = 0
    np.testing.assert_allclose(
        make_regressor().fit(dataset).predict(X),
        -make_regressor().fit(dataset, -Y).predict(X),
        atol=1e-9,
    )


@pytest.mark.parametrize("rows", [slice(100, 900, 2), Y > 3, np.arange(1500)[::-1] // 2])
def test_view_matches_rebinned_rows(dataset, rows):
    view = dataset[rows][10:]
    assert view.shape == X[rows][10:].shape
    rebinned = Dataset(X[rows][10:], Y[rows][10:], reference=dataset)
    assert_same_model(make_regressor().fit(view), make_regressor().fit(rebinned))


def test_validation_on_view_matches_raw_rows(dataset):
    on_view = make_regressor().fit(dataset[:1500], X_val=dataset[1500:])
    on_raw = make_regressor().fit(dataset[:1500], X_val=X[1500:], y_val=Y[1500:])
    np.testing.assert_equal(on_view.history_, on_raw.history_)


def test_dataset_supports_sklearn_cross_validation(dataset):
    assert cross_val_score(GradientBoostingRegressor(), dataset, Y, cv=3).min() > 0.8


@pytest.mark.parametrize("params", [{"max_bins": 255}, {"categorical_features": [0]}])
def test_conflicting_binning_param_raises(dataset, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        make_regressor(**params).fit(dataset)


def test_matching_binning_params_are_accepted(dataset):
    explicit = make_regressor(max_bins=100, categorical_features=CAT_FEATURES).fit(dataset)
    assert_same_model(explicit, make_regressor().fit(dataset))


def test_dataset_with_different_bins_raises(dataset):
    incompatible_dataset = Dataset(X, Y, max_bins=30, categorical_features=CAT_FEATURES)
    with pytest.raises(ValueError, match="reference="):
        make_regressor().fit(dataset, X_val=incompatible_dataset)
    with pytest.raises(ValueError, match="reference="):
        make_regressor().fit(dataset).predict(incompatible_dataset)
