"""Validation metrics, custom scorers and cross_validate."""

import pickle

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model, discretize_target, make_regression
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from boostcore import (
    Dataset,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    OffsetScorer,
    RandomForestRegressor,
    cross_validate,
)
from boostcore._data.binning.in_memory import _BinningTask
from boostcore._model.predictor import Predictor

X, Y = make_regression(1500, noise_scale=2)
LABELS = {n_rows: np.array([*"abc"])[discretize_target(Y, n_rows)] for n_rows in (2, 3)}
# Built-in metric -> (scikit-learn scorer, conversion from its score to the metric).
SKLEARN_EQUIVALENTS = {
    "auc": ("roc_auc", lambda score: score),
    "error": ("accuracy", lambda score: 1 - score),
    "rmse": ("neg_root_mean_squared_error", lambda score: -score),
    "mae": ("neg_mean_absolute_error", lambda score: -score),
}


@pytest.mark.parametrize(
    ("n_classes", "scoring", "greater_is_better"),
    [
        *((2, name, True) for name in ("auc", "roc_auc", "accuracy", "balanced_accuracy")),
        *((3, name, True) for name in ("f1_macro", "neg_log_loss")),
        *((0, name, True) for name in ("r2", "neg_mean_squared_error", "neg_mean_absolute_error")),
        (2, "error", False),
        (3, "error", False),
        (0, "rmse", False),
        (0, "mae", False),
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(500) % 4], ids=["unweighted", "weighted"])
def test_early_stopping_uses_scoring_metric(
    n_classes, scoring, greater_is_better, weights, monkeypatch
):
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    y, options = LABELS.get(n_classes, Y), {"preset": "plain", "max_depth": 2, "learning_rate": 0.5}
    with monkeypatch.context() as patch:
        # Metrics must use the cached raw scores, without running the predictor.
        patch.delattr(Predictor, "predict_batch")
        model = estimator_class(n_estimators=500, n_iter_no_change=4, scoring=scoring, **options)
        model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:], sample_weight_val=weights)
    values = model.history_[f"validation_{scoring}"]
    best_index = values.argmax() if greater_is_better else values.argmin()
    assert model.n_estimators_ == best_index + 1 == len(values) - 4
    name, convert = SKLEARN_EQUIVALENTS.get(scoring, (scoring, lambda score: score))
    for n_rounds in (1, model.n_estimators_):
        truncated = estimator_class(n_estimators=n_rounds, **options).fit(X[:1000], y[:1000])
        score = metrics.get_scorer(name)(truncated, X[1000:], y[1000:], sample_weight=weights)
        assert values[n_rounds - 1] == pytest.approx(convert(score))


def test_history_records_every_metric_and_validation_set():
    frame, y = pd.DataFrame(X, columns=[*"abc"]), np.exp(Y / 3)

    def score_subset(estimator, X, y):
        return -np.abs(estimator.predict(X[X["a"] > 0]) - y[X["a"] > 0]).mean()

    # The auto preset would rescale the final predictions to the total of the targets.
    model = GradientBoostingRegressor(
        preset="plain", loss="gamma", scoring=["mae", score_subset, "rmse"]
    )
    row_slices = {"near": slice(500, 1000), "far": slice(1000, None)}
    X_val, y_val = (
        {name: values[rows] for name, rows in row_slices.items()} for values in (frame, y)
    )
    history = model.fit(frame[:500], y[:500], X_val=X_val, y_val=y_val).history_
    metric_names = ("mae", "score_subset", "rmse", "loss")
    assert list(history) == [
        "train_loss",
        *(f"{name}_{metric}" for name in row_slices for metric in metric_names),
    ]
    best_index = history["near_mae"].argmin()
    assert model.n_estimators_ == best_index + 1
    expected = score_subset(model, frame[1000:], y[1000:])
    assert history["far_score_subset"][best_index] == pytest.approx(expected)
    expected = metrics.root_mean_squared_error(y[1000:], model.predict(frame[1000:]))
    assert history["far_rmse"][best_index] == pytest.approx(expected)


def get_holdout_rows(y=Y, groups=None, estimator_class=GradientBoostingRegressor, **params):
    scored_rows = []
    model = estimator_class(preset="plain", n_estimators=1, early_stopping=True, **params)
    model.set_params(scoring=lambda _, X, y: scored_rows.extend(X[:, 0].astype(int)) or 0)
    model.fit(np.arange(1500.0)[:, None], y, groups=groups)
    return np.array(scored_rows)


def test_holdout_respects_row_order_and_groups():
    np.testing.assert_array_equal(get_holdout_rows(validation_split="last"), np.arange(1350, 1500))
    groups = np.array([f"shop {row % 50}" for row in range(1500)])
    for seed in (0, 1):
        holdout_rows = get_holdout_rows(groups=groups, random_state=seed)
        assert (len(holdout_rows), len(set(groups[holdout_rows]))) == (150, 5)
    days = np.arange(1500) // 100 * np.timedelta64(1, "D") + np.datetime64("2020-01-01")
    np.testing.assert_array_equal(
        get_holdout_rows(groups=days, validation_split="last"), np.arange(1300, 1500)
    )
    y = np.r_[np.arange(1499) % 2, 2]
    holdout_rows = get_holdout_rows(
        y, estimator_class=GradientBoostingClassifier, validation_split="last"
    )
    np.testing.assert_array_equal(holdout_rows, np.arange(1350, 1499))


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("auc", "scoring for regression must be one of 'loss', 'rmse'"),
        ("invalid", "not 'invalid'"),
        ({}, "at least one"),
        (lambda *_: np.nan, "is NaN after round 1"),
    ],
)
def test_invalid_scoring_raises(scoring, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(scoring=scoring, early_stopping=True).fit(X, Y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(2)], ids=["folds", "time"])
def test_cross_validate_matches_separate_fits(n_classes, cv):
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    estimator = estimator_class(preset="plain", n_estimators=300, n_iter_no_change=5)
    y, weights = LABELS.get(n_classes, Y), np.arange(1500) % 3
    result = cross_validate(estimator, X, y, cv, sample_weight=weights)
    losses, data = result.scores["validation_loss"], Dataset(X, y, weights)
    assert not hasattr(estimator, "model_")
    assert losses.shape == (cv.n_splits, result.best_round + 5)
    assert result.mean_scores["validation_loss"].argmin() + 1 == result.best_round
    expected = np.full(result.predictions.shape, np.nan)
    for fold, (train_rows, test_rows) in enumerate(cv.split(X)):
        standalone = estimator_class(
            preset="plain", n_estimators=result.best_round, early_stopping=False
        )
        assert_same_model(
            standalone.fit(data[train_rows], X_val=data[test_rows]), result.estimators[fold]
        )
        np.testing.assert_array_equal(
            losses[fold, : result.best_round], standalone.history_["validation_loss"]
        )
        test_rows = test_rows[weights[test_rows] > 0]
        predict = standalone.predict_proba if n_classes else standalone.predict
        expected[test_rows] = predict(X[test_rows])
    np.testing.assert_array_equal(result.predictions, expected)


def test_cross_validate_reports_best_round_without_early_stopping():
    model = GradientBoostingClassifier(n_estimators=60, early_stopping=False, scoring="auc")
    result = cross_validate(model, Dataset(X, LABELS[2]))
    assert result.scores["validation_auc"].shape == (5, 60)
    assert result.best_round == result.mean_scores["validation_auc"].argmax() + 1 < 60
    with pytest.raises(TypeError, match="requires a gradient boosting estimator"):
        cross_validate(RandomForestRegressor(), X, Y)


def test_cross_validation_result_round_trips_through_pickle():
    result = cross_validate(GradientBoostingRegressor(n_estimators=3), X, Y, cv=2)
    restored = pickle.loads(pickle.dumps(result))
    assert restored.best_round == result.best_round
    np.testing.assert_equal(restored.scores, result.scores)
    np.testing.assert_array_equal(restored.predictions, result.predictions)
    for actual, expected in zip(restored.estimators, result.estimators, strict=True):
        assert_same_model(actual, expected)


def test_cross_validate_and_grid_search_bin_once(monkeypatch):
    original, calls = _BinningTask.run, []
    monkeypatch.setattr(_BinningTask, "run", lambda *args: calls.append(1) or original(*args))
    cross_validate(GradientBoostingRegressor(n_estimators=3), X, Y)
    search = GridSearchCV(GradientBoostingRegressor(n_estimators=3), {"max_depth": [1, 2]})
    search.fit(Dataset(X), Y)
    assert len(calls) == 2


def test_mutating_scorer_does_not_affect_other_metrics():
    def score_in_place(estimator, X, y):
        errors = estimator.predict(X)
        errors -= y
        y -= 1
        return -np.abs(errors).mean()

    standalone, combined = (
        GradientBoostingRegressor(n_estimators=3, scoring=scoring).fit(
            X, Y, X_val=X, y_val=Y.copy()
        )
        for scoring in (["rmse"], [score_in_place, "rmse"])
    )
    np.testing.assert_equal(
        combined.history_["validation_rmse"], standalone.history_["validation_rmse"]
    )


def test_scorer_that_drops_weights_raises():
    model = GradientBoostingRegressor(
        early_stopping=True, scoring=lambda estimator, X, y: estimator.score(X.copy(), y)
    )
    with pytest.raises(TypeError, match="must accept sample_weight"):
        model.fit(X, Y, sample_weight=np.arange(len(Y)) % 3 + 1.0)


# --- Offsets ---

OFFSET = np.random.default_rng(0).normal(size=len(Y)) * 5


def test_score_uses_and_requires_offset():
    regressor = GradientBoostingRegressor(n_estimators=5).fit(X, Y + OFFSET, offset=OFFSET)
    expected = metrics.r2_score(Y + OFFSET, regressor.predict(X, offset=OFFSET))
    assert regressor.score(X, Y + OFFSET, offset=OFFSET) == expected
    y = Y.mean() < Y + OFFSET
    classifier = GradientBoostingClassifier(n_estimators=5).fit(X, y, offset=OFFSET)
    assert classifier.score(X, y, offset=OFFSET) == np.mean(
        classifier.predict(X, offset=OFFSET) == y
    )
    qid = np.arange(len(y)) // 10
    ranker = GradientBoostingRanker(n_estimators=5).fit(X, y, qid=qid, offset=OFFSET)
    assert ranker.score(X, y, qid=qid, offset=100.0 * y) == pytest.approx(1)
    folds = cross_validate(regressor, X, Y, offset=OFFSET, cv=2)
    for model in (regressor, pickle.loads(pickle.dumps(classifier)), folds.estimators[0]):
        with pytest.raises(ValueError, match="fitted with an offset"):
            model.score(X, y)
    with pytest.raises(ValueError, match="fitted with an offset"):
        ranker.score(X, y, qid=qid)
    assert regressor.fit(X, Y).score(X, Y) > 0


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.csr_array, Dataset])
@pytest.mark.parametrize("rows", [np.arange(300), np.arange(300)[::-2]], ids=["copy", "subset"])
def test_scorer_predicts_other_rows_with_their_offset(convert, rows):
    def score_rows(estimator, X, y):
        return estimator.score(X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows])

    table, y = convert(X[:300]), (Y + OFFSET)[:300]
    model = GradientBoostingRegressor(n_estimators=3, early_stopping=False, scoring=score_rows)
    model.fit(table, y, offset=OFFSET[:300], X_val=table, y_val=y, offset_val=OFFSET[:300])
    expected = metrics.r2_score(y[rows], model.predict(table, offset=OFFSET[:300])[rows])
    assert model.history_["validation_score_rows"][-1] == pytest.approx(expected)


def test_scorer_distinguishes_equal_rows_by_order_index_or_offset_argument():
    def compute_history(table, scorer):
        model = GradientBoostingRegressor(n_estimators=3, scoring={"r2": scorer})
        model.fit(table, Y, offset=OFFSET, X_val=table, y_val=Y, offset_val=OFFSET)
        return model.history_["validation_r2"]

    def score_subset(estimator, X, y):
        return estimator.score(X[5:], y[5:])

    def score_subset_with_offset(estimator, X, y, offset):
        return estimator.score(X[5:], y[5:], offset=offset[5:])

    table = (X[:, :2] > X[:, :2].mean()).astype(float)
    np.testing.assert_allclose(
        compute_history(table, lambda estimator, X, y: estimator.score(X.copy(), y)),
        compute_history(table, "r2"),
    )
    np.testing.assert_allclose(
        compute_history(pd.DataFrame(table), score_subset),
        compute_history(table, score_subset_with_offset),
    )
    with pytest.raises(ValueError, match="a parameter named offset"):
        compute_history(table, score_subset)


@pytest.mark.parametrize("scoring", [None, OffsetScorer("r2")], ids=["score", "scorer"])
def test_metadata_routing_passes_offset_to_scoring(scoring):
    model, y, cv = GradientBoostingRegressor(n_estimators=5), Y + OFFSET, KFold(2)
    expected = [
        model.fit(X[train], y[train], offset=OFFSET[train]).score(
            X[test], y[test], offset=OFFSET[test]
        )
        for train, test in cv.split(X)
    ]
    options = {"cv": cv, "scoring": scoring, "error_score": "raise"}
    with config_context(enable_metadata_routing=True):
        for estimator in (model, make_pipeline(FunctionTransformer(), model)):
            scores = cross_val_score(estimator, X, y, params={"offset": OFFSET}, **options)
            np.testing.assert_allclose(scores, expected)
        search = GridSearchCV(model, {"max_depth": [None]}, **options).fit(X, y, offset=OFFSET)
    assert search.best_score_ == pytest.approx(np.mean(expected))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        GridSearchCV(model, {"max_depth": [None]}, **options).fit(X, y, offset=OFFSET)


@pytest.mark.parametrize("name", ["accuracy", "neg_log_loss", "roc_auc"])
def test_offset_scorer_matches_validation_metric(name):
    y = Y.mean() < Y + OFFSET
    scoring = {"plain": name, "wrapped": OffsetScorer(name)}
    model = GradientBoostingClassifier(n_estimators=3, early_stopping=False, scoring=scoring)
    model.fit(X, y, offset=OFFSET, X_val=X, y_val=y, offset_val=OFFSET)
    expected = pytest.approx(model.history_["validation_plain"][-1])
    assert model.history_["validation_wrapped"][-1] == expected
    assert OffsetScorer(name)(model, X, y, offset=OFFSET) == expected
