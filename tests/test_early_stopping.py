"""Early stopping, the holdout split and progress output."""

import io

import numpy as np
import pytest
from datasets import assert_same_model, discretize_target, make_regression

from boostcore import Dataset, GradientBoostingClassifier, GradientBoostingRegressor
from boostcore._runtime import progress
from boostcore._training.training_data import TrainingData
from boostcore._training.validation.holdout import split_holdout
from boostcore._training.validation.row_units import find_row_units

X, Y = make_regression(600, noise_scale=2)
X_VAL, Y_VAL = make_regression(600, seed=1, noise_scale=2)


def fit_with_validation(**params):
    return GradientBoostingRegressor(preset="plain", **params).fit(X, Y, X_val=X_VAL, y_val=Y_VAL)


def make_training_data(X, y):
    return TrainingData(X=Dataset(X)._to_binned_matrix(), targets=y)


def hold_out_rows(data, fraction, stratify):
    return split_holdout(data, find_row_units(data), fraction, 0, stratify)


def test_early_stopping_retains_best_round():
    model = fit_with_validation(n_iter_no_change=7)
    losses = model.history_["validation_loss"]
    assert model.n_estimators_ == losses.argmin() + 1 == len(losses) - 7
    reference = GradientBoostingRegressor(preset="plain", n_estimators=model.n_estimators_)
    assert_same_model(model, reference.fit(X, Y))


def test_validation_loss_is_recorded_without_early_stopping():
    weights = np.arange(600) % 3 / 7
    model = GradientBoostingRegressor(n_estimators=60, early_stopping=False)
    model.fit(X, Y, X_val=X_VAL, y_val=Y_VAL, sample_weight_val=weights)
    errors = [np.average((p - Y_VAL) ** 2, weights=weights) for p in model.staged_predict(X_VAL)]
    assert len(errors) == 60
    np.testing.assert_allclose(model.history_["validation_loss"], errors, rtol=1e-8)


def test_validation_every_sets_evaluation_interval():
    model = fit_with_validation(validation_every=4, n_iter_no_change=6)
    losses = model.history_["validation_loss"]
    np.testing.assert_array_equal(np.isnan(losses), np.arange(1, len(losses) + 1) % 4 > 0)
    assert model.n_estimators_ == np.nanargmin(losses) + 1 == len(losses) - 8
    assert fit_with_validation(validation_every=4, n_estimators=6).n_estimators_ == 6


def test_tol_is_in_loss_units():
    losses = fit_with_validation(tol=0.3, n_iter_no_change=1).history_["validation_loss"]
    assert (-np.diff(losses) > 0.3).tolist() == [True] * (len(losses) - 2) + [False]
    assert len(losses) > 2


def test_validation_fraction_sets_holdout_size():
    model = GradientBoostingRegressor(
        preset="plain", early_stopping=True, validation_fraction=0.25
    ).fit(X, Y)
    assert model.model_.trees.cover[0] == 450
    assert model.n_estimators_ < 60


def test_holdout_is_stratified_and_retains_every_class():
    y = np.repeat([0, 1, 2, 3], [500, 97, 2, 1])
    training, validation = hold_out_rows(make_training_data(X, y), 0.2, stratify=True)
    assert np.bincount(validation.targets).tolist() == [100, 19, 1]
    assert np.bincount(training.targets).tolist() == [400, 78, 1, 1]


def test_holdout_does_not_separate_duplicate_rows():
    training_data = make_training_data(np.tile(X, (5, 1)), np.tile(Y, 5))
    training, validation = hold_out_rows(training_data, 0.1, stratify=False)
    assert len(validation.targets) == 300
    assert not set(training.targets) & set(validation.targets)


def test_holdout_retains_every_row_of_low_cardinality_data():
    values = np.tile(np.arange(30.0), 20)
    training, _ = hold_out_rows(make_training_data(values[:, None], values), 0.1, stratify=False)
    assert set(training.targets) == set(values)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_multiclass_validation_matches_classes_by_label(n_jobs):
    X, y = make_regression(6000)
    labels = np.array(list("dcba"))[discretize_target(y, 4)]
    model = GradientBoostingClassifier(n_estimators=8, n_jobs=n_jobs)
    is_validation = labels != "b"
    model.fit(X, labels, X_val=X[is_validation], y_val=labels[is_validation])
    probabilities = model.predict_proba(X)[labels[:, None] == model.classes_]
    expected_loss = -np.log(probabilities[is_validation]).mean()
    assert model.history_["validation_loss"][-1] == pytest.approx(expected_loss, 1e-5)


def test_integer_verbose_sets_logging_interval(capsys):
    fit_with_validation(n_estimators=5, verbose=2)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines] == ["round 2", "round 4"]
    assert "validation_loss" in lines[0]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_bars_require_terminal(monkeypatch, is_terminal):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "PROGRESS_BAR_DELAY_SECONDS", 0)
    model = fit_with_validation(n_estimators=5).model_
    Dataset.from_batches(lambda: [X])
    model.shap_values(np.tile(X, (300, 1)))
    for label in ("/5", "validation_loss", "binning", "reading", "choosing bins", "explaining"):
        assert (label in stream.getvalue()) == is_terminal
    stream.truncate(0)
    fit_with_validation(n_estimators=5, verbose=0).model_.shap_values(
        np.tile(X, (300, 1)), verbose=0
    )
    Dataset(X, verbose=0)
    assert stream.getvalue() == ""


@pytest.mark.parametrize(("n_rows", "n_duplicated", "n_copies"), [(60, 60, 3), (3000, 15, 150)])
def test_holdout_detects_duplicates_in_small_and_large_groups(n_rows, n_duplicated, n_copies):
    X, y = make_regression(n_rows)
    rows = np.r_[:n_rows, np.arange(n_duplicated).repeat(n_copies)]
    training, validation = hold_out_rows(make_training_data(X[rows], y[rows]), 0.3, stratify=False)
    assert not set(training.targets) & set(validation.targets)
