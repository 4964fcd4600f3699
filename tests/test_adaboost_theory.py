"""AdaBoost against its mathematical properties, NumPy references and scikit-learn."""

import numpy as np
import pytest
from datasets import discretize_target, make_noise, make_regression
from hypothesis import given
from hypothesis import strategies as st
from reference_impurity import compute_impurity, compute_weighted_median, find_best_gain
from sklearn import ensemble
from sklearn import tree as sklearn_tree

from boostcore import AdaBoostClassifier, AdaBoostRegressor, DecisionTreeClassifier


def make_stump(criterion):
    return DecisionTreeClassifier(max_depth=1, criterion=criterion)


def make_discrete_data(n_rows, seed=0, n_classes=2):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [9, 4, 14, 2], (n_rows, 4)).astype(float)
    return X, discretize_target(
        X[:, 0] + X[:, 1] * (X[:, 2] > 6) + 2 * make_noise(rng, n_rows), n_classes
    )


def iterate_round_weights(model, X, y):
    """Yield the sample weights before each round and after the last, derived from the scores."""
    for scores in [np.zeros(len(y)), *model.staged_decision_function(X)]:
        weights = np.exp(np.where(y, -scores, scores))
        yield weights / weights.sum()


@given(
    st.sampled_from(["gini", "entropy", "error"]), st.sampled_from([30, 400]), st.integers(0, 2**32)
)
def test_stump_matches_exhaustive_search(criterion, n_rows, seed):
    X, y = make_discrete_data(n_rows, seed)
    X[::7, 2] = np.nan
    model = AdaBoostClassifier(make_stump(criterion), n_estimators=12).fit(X, y)
    rounds = zip(model.estimators_, iterate_round_weights(model, X, y), strict=False)
    for round_index, (weak_learner, weights) in enumerate(rounds):
        leaves = weak_learner.apply(X)
        remaining_impurity = sum(
            compute_impurity(criterion, y[leaves == i], weights[leaves == i]) for i in set(leaves)
        )
        min_impurity = compute_impurity(criterion, y, weights) - find_best_gain(
            criterion, X, y, weights
        )
        assert remaining_impurity == pytest.approx(min_impurity, abs=1e-10)
        error = weights[weak_learner.predict(X) != y].sum()
        assert model.estimator_errors_[round_index] == pytest.approx(error, abs=1e-10)


def test_minimum_error_stump_can_be_constant():
    X, y = np.tile([[0], [1]], (50, 1)), np.arange(100) % 10 == 0
    model = AdaBoostClassifier(make_stump("error"), n_estimators=1).fit(X, y)
    assert not model.predict(X).any()
    assert model.estimator_errors_[0] == pytest.approx(0.1)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("n_rounds", [1, 2, 40])
def test_last_learner_has_chance_error_under_updated_weights(n_rounds, n_classes):
    X, y = make_discrete_data(3000, n_classes=n_classes)
    model = AdaBoostClassifier(n_estimators=n_rounds).fit(X, y)
    is_misclassified = model.estimators_[-1].predict(X) != y
    weighted_error = model.sample_weight_[is_misclassified].sum()
    assert weighted_error == pytest.approx(1 - 1 / n_classes, abs=1e-9)


def test_training_error_bound_matches_formula():
    X, y = make_discrete_data(5000)
    model = AdaBoostClassifier(n_estimators=150).fit(X, y)
    scores, history = np.array(list(model.staged_decision_function(X))), model.history_
    errors = history["weighted_error"]
    np.testing.assert_allclose(history["alpha"], np.log((1 - errors) / errors) / 2, 1e-9)
    np.testing.assert_allclose(history["normalizer"], 2 * np.sqrt(errors * (1 - errors)), 1e-9)
    np.testing.assert_allclose(history["bound"], history["normalizer"].cumprod(), 1e-9)
    np.testing.assert_allclose(history["bound"], np.exp(np.where(y, -scores, scores)).mean(1), 1e-9)
    np.testing.assert_array_equal(history["train_error"], ((scores > 0) != y).mean(axis=1))
    assert (history["train_error"] <= history["bound"]).all()


@pytest.mark.parametrize("n_rows", [10, 1000])
def test_single_misclassified_row_gets_half_of_total_weight(n_rows):
    X = np.arange(n_rows)[:, None] * 10 // n_rows
    y = X[:, 0] > 4
    y[1] = True
    weights = AdaBoostClassifier(n_estimators=1).fit(X, y).sample_weight_
    np.testing.assert_allclose(weights, np.where(np.arange(n_rows) == 1, 0.5, 0.5 / (n_rows - 1)))


def test_adaboost_matches_textbook_example():
    X = [(1, 5), (2, 2), (6, 8), (7, 9), (8, 7), (3, 1), (4, 6), (6, 5), (9, 8), (10, 2)]
    y = [1] * 5 + [-1] * 5
    model = AdaBoostClassifier(make_stump("error"), n_estimators=3).fit(X, y)
    np.testing.assert_allclose(model.estimator_errors_, [3 / 10, 3 / 14, 3 / 22])
    np.testing.assert_allclose(model.estimator_weights_, [0.424, 0.650, 0.923], atol=5e-4)
    assert model.predict(X).tolist() == y


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "depth", "learning_rate"),
    [(500, 2, 1, 1), (40_000, 2, 1, 1), (3000, 2, 1, 0.3), (3000, 6, 1, 1), (3000, 3, 3, 0.7)],
)
def test_round_errors_match_sklearn(n_rows, n_classes, depth, learning_rate):
    X, y = make_discrete_data(n_rows, n_classes=n_classes)
    weights = 1 + np.random.default_rng(0).random(n_rows)
    options = {"n_estimators": 60, "learning_rate": learning_rate}
    actual = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), **options)
    reference = ensemble.AdaBoostClassifier(
        sklearn_tree.DecisionTreeClassifier(max_depth=depth), **options
    )
    actual.fit(X, y, weights), reference.fit(X, y, weights)
    np.testing.assert_allclose(actual.estimator_errors_, reference.estimator_errors_, atol=1e-8)
    np.testing.assert_allclose(
        2 * actual.estimator_weights_, reference.estimator_weights_, atol=1e-7
    )
    np.testing.assert_array_equal(actual.predict(X), reference.predict(X))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("depth", [1, 3])
def test_real_adaboost_matches_reference(n_classes, depth):
    X, y = make_discrete_data(800, n_classes=n_classes)
    weak_learner = DecisionTreeClassifier(max_depth=depth)
    model = AdaBoostClassifier(
        weak_learner, n_estimators=8, learning_rate=0.6, algorithm="real"
    ).fit(X, y)
    log_scores = np.zeros((800, n_classes))
    for round_index, leaves in enumerate(model.apply(X).T):
        weights = np.exp(log_scores.mean(axis=1) - log_scores[np.arange(800), y])
        leaf_class_weights = np.full((leaves.max() + 1, n_classes), 0.5 / 800)
        np.add.at(leaf_class_weights, (leaves, y), weights / weights.sum())
        log_scores += 0.6 * np.log(leaf_class_weights)[leaves]
        assert model.history_["train_error"][round_index] == np.mean(log_scores.argmax(axis=1) != y)
    odds = np.exp(log_scores)
    np.testing.assert_allclose(model.predict_proba(X), odds / odds.sum(1, keepdims=True), 1e-6)
    loss = np.exp(log_scores.mean(axis=1) - log_scores[np.arange(800), y])
    assert model.history_["bound"][-1] == pytest.approx(loss.mean())
    np.testing.assert_allclose(model.sample_weight_, loss / loss.sum(), 1e-6)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("resample", [False, True])
def test_r2_matches_reference(loss, resample):
    X, y = make_regression(1500)
    options = {"loss": loss, "resample": resample, "learning_rate": 0.8, "n_estimators": 25}
    model = AdaBoostRegressor(**options).fit(X, y)
    tree_predictions = np.column_stack(
        [weak_learner.predict(X) for weak_learner in model.estimators_]
    )
    weights, alphas = np.full(1500, 1 / 1500), model.estimator_weights_
    for round_index, stage in enumerate(model.staged_predict(X)):
        if not resample:
            leaves = model.estimators_[round_index].apply(X)
            means = np.bincount(leaves, weights * y)[leaves] / np.bincount(leaves, weights)[leaves]
            np.testing.assert_allclose(tree_predictions[:, round_index], means, atol=1e-7)
        abs_errors = np.abs(tree_predictions[:, round_index] - y)
        abs_errors /= abs_errors.max()
        losses = {
            "linear": abs_errors,
            "square": abs_errors**2,
            "exponential": 1 - np.exp(-abs_errors),
        }[loss]
        error = weights @ losses
        assert model.estimator_errors_[round_index] == pytest.approx(error, 1e-8)
        assert alphas[round_index] == pytest.approx(0.8 * np.log((1 - error) / error), 1e-6)
        weights *= (error / (1 - error)) ** (0.8 * (1 - losses))
        weights /= weights.sum()
        median = compute_weighted_median(
            tree_predictions[:, : round_index + 1], alphas[: round_index + 1]
        )
        np.testing.assert_array_equal(stage, median)
        train_error = np.mean((median - y) ** 2)
        assert model.history_["train_error"][round_index] == pytest.approx(train_error)
    np.testing.assert_allclose(model.sample_weight_, weights, 1e-6)
    np.testing.assert_array_equal(model.predict(X), median)
    partial_predictions = model.model_.predict(X, rounds=(3, 9))
    np.testing.assert_array_equal(
        partial_predictions, compute_weighted_median(tree_predictions[:, 3:9], alphas[3:9])
    )


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("algorithm", ["discrete", "real"])
def test_probabilities_and_margins_match_scores(algorithm, n_classes):
    X, y = make_discrete_data(4000, n_classes=n_classes)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), algorithm=algorithm).fit(X, y)
    scores, probabilities = model.decision_function(X), model.predict_proba(X)
    if n_classes == 2:
        np.testing.assert_allclose(probabilities[:, 1], 1 / (1 + np.exp(-2 * scores)))
        assert np.mean(probabilities.max(axis=1)) == pytest.approx(model.score(X, y), abs=0.03)
        scores = np.column_stack([np.zeros(4000), scores])
    assert probabilities.max() > 1.7 / n_classes
    is_true_class = np.eye(n_classes, dtype=bool)[y]
    score_margins = scores[is_true_class] - np.where(is_true_class, -np.inf, scores).max(axis=1)
    np.testing.assert_allclose(model.margins(X, y), score_margins / model.estimator_weights_.sum())
