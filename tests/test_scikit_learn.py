"""scikit-learn's estimator checks, and accuracy relative to its estimators."""

import numpy as np
import pytest
from datasets import discretize_target, make_regression
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import boostcore
from boostcore import GradientBoostingClassifier, GradientBoostingRegressor

CLASSIFIERS = [("linear", LogisticRegression()), ("tree", boostcore.DecisionTreeClassifier())]
REGRESSORS = [("linear", Ridge()), ("tree", boostcore.DecisionTreeRegressor())]


@parametrize_with_checks(
    [
        GradientBoostingClassifier(),
        GradientBoostingRegressor(),
        boostcore.DecisionTreeClassifier(),
        boostcore.DecisionTreeRegressor(),
        boostcore.AdaBoostClassifier(),
        boostcore.AdaBoostClassifier(algorithm="real"),
        boostcore.AdaBoostClassifier(LogisticRegression(), n_estimators=2),
        boostcore.AdaBoostRegressor(),
        boostcore.RandomForestClassifier(10),
        boostcore.RandomForestRegressor(10),
        boostcore.ExtraTreesClassifier(10),
        boostcore.ExtraTreesRegressor(10),
        boostcore.BaggingClassifier(),
        boostcore.BaggingRegressor(),
        boostcore.VotingClassifier(CLASSIFIERS),
        boostcore.VotingClassifier(CLASSIFIERS, voting="soft"),
        boostcore.VotingRegressor(REGRESSORS),
        boostcore.StackingClassifier(CLASSIFIERS),
        boostcore.StackingRegressor(REGRESSORS),
    ]
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("load_dataset", [load_diabetes, load_breast_cancer, load_digits])
def test_gradient_boosting_is_as_accurate_as_sklearn(load_dataset):
    if load_dataset is load_diabetes:
        estimator_class, reference_class = GradientBoostingRegressor, HistGradientBoostingRegressor
        scoring = "neg_mean_squared_error"
    else:
        estimator_class = GradientBoostingClassifier
        reference_class = HistGradientBoostingClassifier
        scoring = "neg_log_loss"
    X, y = load_dataset(return_X_y=True)
    actual_loss, reference_loss = (
        -cross_val_score(model, X, y, cv=3, scoring=scoring).mean()
        for model in (
            estimator_class(preset="plain", n_estimators=30),
            reference_class(max_iter=30, l2_regularization=1),
        )
    )
    assert actual_loss < 1.05 * reference_loss


@pytest.mark.parametrize(
    "labels",
    [["b", "a", "c"], [True, False], [-(2**62), 2**62 + 1, 2**62], [2.0, -1.0], [b"x", b"y"]],
    ids=str,
)
def test_predicted_labels_retain_dtype(labels):
    X, y = make_regression(400, noise_scale=0)
    y = np.array(labels)[discretize_target(y, len(labels))]
    model = GradientBoostingClassifier(preset="plain").fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert model.predict(X).dtype == y.dtype
    np.testing.assert_array_equal(model.predict(X), y)


def test_only_auto_preset_adapts_to_few_rows():
    X = np.arange(24.0)[:, None]
    y = X[:, 0] > 11
    assert GradientBoostingClassifier().fit(X, y).score(X, y) == 1
    for params in ({"preset": "plain"}, {"min_samples_leaf": 20}):
        model = GradientBoostingClassifier(**params).fit(X, y)
        assert (model.score(X, y), model.n_estimators_, model.learning_rate_) == (0.5, 100, 0.1)


def test_rare_classes_do_not_diverge_without_l2():
    X, y = make_regression(4000, noise_scale=1)
    y = discretize_target(y, 3)
    y[:12] = 3 + np.arange(12) % 4
    model = GradientBoostingClassifier(n_estimators=30, learning_rate=0.3, l2_regularization=0)
    assert model.fit(X, y).history_["train_loss"][-1] < 0.4
