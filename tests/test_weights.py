"""Sample weights, class weights and target scale in gradient boosting."""

import pickle

import numpy as np
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features, make_regression
from scipy.special import softmax
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.class_weight import compute_sample_weight

from boostcore import GradientBoostingClassifier, GradientBoostingRegressor, cross_validate
from boostcore._training.boosting.intercept_search import fit_intercepts


@pytest.mark.parametrize(("n_rows", "max_weight"), [(300, 3), (2000, 40), (30_000, 5)])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_integer_weights_match_repeated_rows(n_rows, max_weight, n_classes):
    X, y, cat_features = make_mixed_features(n_rows)
    y = discretize_target(y, n_classes) if n_classes else y
    repeat_counts = np.random.default_rng(0).integers(0, max_weight + 1, n_rows)
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    params = {
        "n_estimators": 8,
        "min_samples_leaf": 1,
        "subsample": 1.0,
        "categorical_features": cat_features,
    }
    assert_same_model(
        estimator_class(**params).fit(X, y, repeat_counts),
        estimator_class(**params).fit(X.repeat(repeat_counts, axis=0), y.repeat(repeat_counts)),
    )


def test_zero_weight_rows_affect_neither_sampling_nor_classes():
    X, y = make_regression(900)
    y, weights = discretize_target(y, 2), np.random.default_rng(0).random(900)
    X[::3], y[::3], weights[::3] = 50, 7, 0
    has_weight = weights > 0
    params = {"n_estimators": 10, "subsample": 0.6, "early_stopping": True}
    weighted = GradientBoostingClassifier(**params).fit(X, y, weights)
    dropped = GradientBoostingClassifier(**params).fit(
        X[has_weight], y[has_weight], weights[has_weight]
    )
    assert_same_model(weighted, dropped)
    assert weighted.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("weight", [1 / 1000, 1e-200])
def test_small_weights_are_divided_by_median(weight):
    X, y = make_regression(1000)
    weighted = GradientBoostingRegressor().fit(X, y, np.full(1000, weight))
    assert_same_model(weighted, GradientBoostingRegressor().fit(X, y))


@pytest.mark.parametrize("large_weight", [1e4, 1e8, 1e12])
def test_extreme_weight_row_is_fitted_without_affecting_other_rows(large_weight):
    X, y = make_regression(3000)
    weights = np.r_[large_weight, np.ones(2999)]
    model = GradientBoostingRegressor(n_estimators=200).fit(X, y, weights)
    assert model.predict(X[:1])[0] == pytest.approx(y[0], abs=0.01)
    assert model.score(*make_regression(1000, seed=1)) > 0.97
    classifier = GradientBoostingClassifier().fit(X, y > 1, weights)
    assert classifier.score(X, y > 1) > 0.95


@pytest.mark.parametrize("class_weight", ["balanced", {"high": 9, "low": 1}, {"high": 9}])
def test_class_weight_matches_sample_weight(class_weight):
    X, y = make_regression(1000, noise_scale=2)
    labels = np.where(discretize_target(y, 10) == 9, "high", "low")
    by_class = GradientBoostingClassifier(class_weight=class_weight).fit(X, labels)
    by_row = GradientBoostingClassifier().fit(X, labels, np.where(labels == "high", 9, 1))
    np.testing.assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e10)])
def test_accuracy_is_independent_of_target_scale_and_offset(scale, offset):
    X, y = make_regression(2000)
    X_test, y_test = make_regression(2000, seed=1)
    errors = []
    for target_scale, target_offset in [(1, 0), (scale, offset)]:
        model = GradientBoostingRegressor(early_stopping=True).fit(
            X, y * target_scale + target_offset
        )
        errors.append(
            np.mean(((model.predict(X_test) - target_offset) / target_scale - y_test) ** 2)
        )
    assert errors[1] == pytest.approx(errors[0], rel=0.03)


@pytest.mark.parametrize("large_weight", [1e4, 1e8])
@pytest.mark.parametrize("n_rows", [1000, 100_000])
def test_small_weight_rows_are_fitted_where_no_large_weights_occur(n_rows, large_weight):
    x = np.tile([0, 0, 0, 0, 0, 0, 1, 2, 3, 4], n_rows // 10)
    model = GradientBoostingRegressor().fit(x[:, None], x % 2, np.where(x > 0, 1, large_weight))
    np.testing.assert_allclose(model.predict([[1], [2], [3], [4]]), [1, 0, 1, 0], atol=0.01)


# --- Weights that favor a rare class ---


def make_imbalanced(n_rows, fractions, seed=1):
    """Return `n_rows` training rows and 20,000 test rows. The last class is the rarest."""
    X, y = make_classification(
        n_rows + 20_000,
        n_features=12,
        n_informative=8,
        n_classes=len(fractions),
        weights=list(fractions),
        flip_y=0.002,
        random_state=seed,
    )
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


@pytest.mark.parametrize("fractions", [(0.993, 0.007), (0.9, 0.09, 0.01)], ids=str)
@pytest.mark.parametrize("plan", ["kfold", "holdout", "X_val", "sample_weight"])
def test_early_stopping_with_rare_class_retains_precision_and_recall(plan, fractions):
    X, y, X_test, y_test = make_imbalanced(12_000, fractions)
    validation = {"X_val": X_test[:5000], "y_val": y_test[:5000]}
    params, fit_args = {
        "kfold": ({}, {}),
        "holdout": ({"validation_fraction": 0.25}, {}),
        "X_val": ({}, validation),
        "sample_weight": (
            {"class_weight": None},
            validation
            | {"sample_weight": compute_sample_weight("balanced", y) * (1 + X[:, 0] % 1)},
        ),
    }[plan]
    params = {"class_weight": "balanced", "n_jobs": 1} | params
    stopped = GradientBoostingClassifier(**params).fit(X, y, **fit_args)
    fixed = GradientBoostingClassifier(
        preset="plain", class_weight="balanced", n_estimators=100, n_jobs=1
    ).fit(X, y)
    X_test, y_test = X_test[5000:], y_test[5000:]
    precisions, accuracies = [], []
    for model in (stopped, fixed):
        probabilities = model.predict_proba(X_test)[:, -1]
        precisions.append(metrics.average_precision_score(y_test == y.max(), probabilities))
        accuracies.append(metrics.balanced_accuracy_score(y_test, model.predict(X_test)))
    assert precisions[0] > 0.9 * precisions[1]
    assert accuracies[0] > accuracies[1] + 0.05


@pytest.mark.parametrize("has_sample_weights", [False, True])
@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_history_describes_final_model_without_class_weights(loss, has_sample_weights):
    X, y, X_val, y_val = make_imbalanced(2000, (0.96, 0.04))
    sets = {"first": slice(1000), "second": slice(1000, 2000)}
    weights = 1 + np.abs(X_val[:, 0]) if has_sample_weights else None
    scorers = ["accuracy", "average_precision", "f1", "neg_log_loss", "roc_auc"]
    model = GradientBoostingClassifier(
        loss=loss, class_weight={1: 20}, scoring=["loss", *scorers], n_iter_no_change=3
    )
    X_val, y_val, weights = (
        {name: None if array is None else array[rows] for name, rows in sets.items()}
        for array in (X_val, y_val, weights)
    )
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    record = {name: values[model.n_estimators_ - 1] for name, values in model.history_.items()}
    assert record["first_calibrated_loss"] == model.history_["first_calibrated_loss"].min()
    for name in sets:
        rows, row_weights = (X_val[name], y_val[name]), weights[name]
        for scorer in scorers:
            expected = metrics.get_scorer(scorer)(model, *rows, sample_weight=row_weights)
            assert record[f"{name}_{scorer}"] == pytest.approx(expected, rel=1e-4)
        if loss == "log_loss":
            product = np.where(rows[1], 20, 1) * (1 if row_weights is None else row_weights)
            expected = metrics.log_loss(
                rows[1], model.predict_proba(rows[0]), sample_weight=product
            )
            assert record[f"{name}_loss"] == pytest.approx(expected, rel=1e-4)


def test_cross_validate_scores_use_sample_weights_only():
    X, y, _, _ = make_imbalanced(1500, (0.95, 0.05))
    weights, cv = 1 + np.abs(X[:, 0]), StratifiedKFold(3)
    model = GradientBoostingClassifier(class_weight="balanced", scoring=["loss", "precision"])
    model.set_params(n_estimators=20, early_stopping=False)
    result = cross_validate(model, X, y, cv=cv, sample_weight=weights)
    for index, (_, rows) in enumerate(cv.split(X, y)):
        predictions = result.estimators[index].predict(X[rows])
        expected = metrics.precision_score(y[rows], predictions, sample_weight=weights[rows])
        actual = result.scores["validation_precision"][index, result.best_round - 1]
        assert actual == pytest.approx(expected)


def test_scorer_needs_no_sample_weight_parameter_for_class_weights():
    X, y, _, _ = make_imbalanced(500, (0.9, 0.1))
    model = GradientBoostingClassifier(
        class_weight="balanced", scoring=lambda estimator, X, y: estimator.score(X, y)
    )
    model.fit(X, y, X_val=X, y_val=y)
    assert model.history_["validation_<lambda>"].max() == model.score(X, y)


@pytest.mark.parametrize("case", ["random", "outlier", "heavy_majority"])
def test_weights_that_favor_no_rare_class_stop_on_loss(case):
    X, y, _, _ = make_imbalanced(1000, (0.9, 0.1))
    weights = {
        "random": np.random.default_rng(0).lognormal(size=1000),
        "outlier": np.where(np.arange(1000) == y.argmax(), 1e4, 1),
        "heavy_majority": np.where(y, 1, 10),
    }[case]
    model = GradientBoostingClassifier().fit(X, y, weights)
    assert list(model.history_) == ["train_loss", "validation_loss"]


def test_validation_set_does_not_shift_model_without_early_stopping():
    X, y, X_val, y_val = make_imbalanced(1000, (0.95, 0.05))
    params = {"class_weight": "balanced", "n_estimators": 20, "early_stopping": False}
    assert_same_model(
        GradientBoostingClassifier(**params).fit(X, y, X_val=X_val, y_val=y_val),
        GradientBoostingClassifier(**params).fit(X, y),
    )


@pytest.mark.parametrize("fractions", [(0.95, 0.05), (0.8, 0.15, 0.05)], ids=str)
def test_validation_set_may_lack_rare_class(fractions):
    X, y, X_val, y_val = make_imbalanced(1000, fractions)
    rows = np.flatnonzero(y_val < y.max())[:500]
    model = GradientBoostingClassifier(
        class_weight="balanced", n_estimators=30, early_stopping=True
    )
    model.fit(X, y, X_val=X_val[rows], y_val=y_val[rows])
    assert model.n_estimators_ > 10
    assert (model.predict(X_val) == y.max())[y_val == y.max()].mean() > 0.2


def test_warm_start_continues_from_unshifted_model():
    X, y, X_val, y_val = make_imbalanced(2000, (0.97, 0.03))
    params = {"preset": "plain", "class_weight": "balanced", "n_iter_no_change": 50}
    validation = {"X_val": X_val[:2000], "y_val": y_val[:2000]}
    single_fit, warm_started = (
        GradientBoostingClassifier(n_estimators=n_estimators, **params).fit(X, y, **validation)
        for n_estimators in (30, 10)
    )
    warm_started = pickle.loads(pickle.dumps(warm_started))
    warm_started.set_params(warm_start=True, n_estimators=30).fit(X, y, **validation)
    assert_same_model(warm_started, single_fit)
    np.testing.assert_equal(warm_started.history_, single_fit.history_)


@pytest.mark.parametrize("n_classes", [2, 3, 12])
@pytest.mark.parametrize("separation", [0, 3, 12])
def test_intercept_search_matches_class_totals(n_classes, separation):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(0, n_classes, 600).astype(np.uint16), rng.lognormal(size=600)
    scores = rng.normal(size=(600, n_classes)) + separation * np.eye(n_classes)[y]
    scores += rng.uniform(-10, 10, n_classes)
    odds = np.ascontiguousarray(softmax(scores, axis=1).T)
    intercepts, free_classes = np.zeros(n_classes), np.arange(n_classes, dtype=np.uint16)
    loss = fit_intercepts(odds, y, weights, intercepts, free_classes)
    probabilities = softmax(scores + intercepts, axis=1)
    np.testing.assert_allclose(weights @ probabilities, np.bincount(y, weights), rtol=0.01)
    assert loss == pytest.approx(metrics.log_loss(y, probabilities, sample_weight=weights))


def test_class_shift_does_not_leak_into_out_of_fold_predictions():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)), rng.permutation(np.r_[[0] * 550, np.arange(1, 11).repeat(5)])
    classifier = GradientBoostingClassifier(class_weight="balanced", n_estimators=30)
    result = cross_validate(classifier, X, y)
    assert (result.predictions.argmax(axis=1) == y)[y > 0].mean() < 0.2  # chance is 1 / 11
    assert result.estimators[0].params_["class_weight"] == "balanced"
