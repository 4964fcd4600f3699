"""Warm starts, init_model, callbacks, interrupts and checkpoints of gradient boosting."""

import multiprocessing
import os
import pickle
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from datasets import assert_same_model, discretize_target, make_mixed_features, make_regression
from sklearn.callback import FitCallback, ScoringMonitor

import boostcore
from boostcore import (
    Checkpoint,
    Dataset,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)

X, Y, CAT_FEATURES = make_mixed_features(1500)
SAMPLING = {"subsample": 0.6, "max_features": 0.7, "categorical_features": CAT_FEATURES}
# Case name -> (estimator, y, further arguments of fit).
CASES = {
    "squared": (GradientBoostingRegressor(), Y * 1000, {}),
    "weighted": (GradientBoostingRegressor(), Y, {"sample_weight": np.arange(1500) % 3 / 7}),
    "huber": (GradientBoostingRegressor(loss="huber"), Y, {"offset": X[:, 0]}),
    "quantiles": (GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9]), Y, {}),
    "poisson": (GradientBoostingRegressor(loss="poisson"), np.abs(Y) / 1e3, {"offset": X[:, 0]}),
    "binary": (GradientBoostingClassifier(), discretize_target(Y, 2), {}),
    "classes": (
        GradientBoostingClassifier(class_weight="balanced"),
        discretize_target(Y**3, 3),
        {},
    ),
    "stopping": (
        GradientBoostingRegressor(early_stopping=True, learning_rate=0.3, n_iter_no_change=30),
        Y,
        {},
    ),
    "ranking": (GradientBoostingRanker(), discretize_target(Y, 4), {"qid": np.arange(1500) % 70}),
}


@pytest.mark.parametrize("case", CASES)
def test_warm_start_matches_single_fit(case):
    base_estimator, y, fit_args = CASES[case]
    params = base_estimator.get_params() | SAMPLING | {"max_leaf_nodes": 6, "warm_start": True}
    single_fit, warm_started = (
        type(base_estimator)(**params | {"n_estimators": n_estimators}).fit(X, y, **fit_args)
        for n_estimators in (100, 60)
    )
    warm_started = pickle.loads(pickle.dumps(warm_started)).set_params(n_estimators=100)
    assert_same_model(warm_started.fit(X, y, **fit_args), single_fit)
    np.testing.assert_equal(warm_started.history_, single_fit.history_)


def test_warm_start_retains_resolved_params():
    model = GradientBoostingRegressor(
        n_estimators=3, random_state=None, subsample=0.5, warm_start=True
    )
    initial_state = model.fit(Dataset(X[:100], Y[:100]))._resume_state.to_notes()
    model.set_params(n_estimators=5).fit(X, Y)
    assert model._resume_state.to_notes() == initial_state | {
        "n_estimators": 5,
        "has_all_data": False,
    }
    assert initial_state["min_samples_leaf"] == 1  # selected for 100 rows, not for 1,500
    previous_predictions = model.predict(X)
    np.testing.assert_array_equal(model.fit(X, Y).predict(X), previous_predictions)
    with pytest.raises(ValueError, match="warm_start keeps the 5 rounds"):
        model.set_params(n_estimators=4).fit(X, Y)


def test_warm_start_accepts_new_data():
    features, y = make_regression(2000)
    X_old = pd.DataFrame(features[:1000], columns=[*"abc"]).assign(kind=["x", "y"] * 500)
    X_new = (
        pd.DataFrame(features[1000:] + 5, columns=[*"abc"])
        .assign(kind=["y", "z"] * 500)
        .iloc[:, ::-1]
    )
    model = GradientBoostingRegressor(n_estimators=30, warm_start=True).fit(X_old, y[:1000])
    previous_predictions = model.predict(X_old)
    model.set_params(n_estimators=90).fit(X_new, y[1000:])
    np.testing.assert_array_equal(
        model.model_.predict(X_old, rounds=range(30)), previous_predictions
    )
    assert model.score(X_new, y[1000:]) > 0.98
    expected_loss = np.mean((model.predict(X_new) - y[1000:]) ** 2)
    assert model.history_["train_loss"][-1] == pytest.approx(expected_loss)


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [
        ("GradientBoostingRegressor", 0),
        ("RandomForestRegressor", 0),
        ("GradientBoostingClassifier", 3),
        ("AdaBoostClassifier", 2),
        ("AdaBoostClassifier", 3),
    ],
)
def test_init_model_accepts_any_additive_model(name, n_classes):
    y = discretize_target(Y, n_classes) if n_classes else Y
    initial = getattr(boostcore, name)(n_estimators=4).fit(X[:300], y[:300])
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    continued = estimator_class(n_estimators=20).fit(X, y, init_model=initial.model_)
    method = "predict_proba" if n_classes else "predict"
    n_initial_rounds = continued.n_estimators_ - 20
    initial_predictions = getattr(continued.model_, method)(X, rounds=range(n_initial_rounds))
    np.testing.assert_allclose(initial_predictions, getattr(initial, method)(X), 1e-12)
    assert continued.score(X, y) > initial.score(X, y) + 0.05
    *_, last_stage = continued.staged_predict(X)
    np.testing.assert_array_equal(last_stage, continued.predict(X))
    assert (
        continued.apply(X).shape[1]
        == len(continued.history_["train_loss"])
        == continued.n_estimators_
    )


@pytest.mark.parametrize(
    ("initial", "continued", "message"),
    [
        (boostcore.AdaBoostRegressor(), GradientBoostingRegressor(), "weighted median"),
        (boostcore.RandomForestClassifier(2), GradientBoostingClassifier(), "class probabilities"),
        (GradientBoostingRegressor(), GradientBoostingRegressor(loss="poisson"), "logarithms"),
        (GradientBoostingClassifier(n_estimators=1), GradientBoostingClassifier(), "same classes"),
    ],
)
def test_incompatible_init_model_raises(initial, continued, message):
    with pytest.raises(ValueError, match=message):
        continued.fit(
            X, discretize_target(Y, 2) + 1, init_model=initial.fit(X, discretize_target(Y, 2))
        )


class RunAtRound(FitCallback):
    """Record events, and call `action(estimator)` after `round_count` rounds.

    A true result of `action` stops the fit.
    """

    def __init__(self, round_count, action):
        self.round_count, self.action, self.events = round_count, action, []

    def setup(self, estimator, context):
        self.events.append(f"setup {context.max_subtasks}")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        is_due = context.task_name == "round" and context.task_id + 1 == self.round_count
        return is_due and self.action(fitted_estimator)


def test_callback_receives_events_and_can_stop_training():
    snapshots = []
    callback = RunAtRound(2, lambda snapshot: snapshots.append(snapshot) or True)
    model = GradientBoostingRegressor(preset="plain", validation_every=5).set_callbacks(callback)
    model.fit(X, Y, X_val=X, y_val=Y)
    rounds = ["begin round", "end round"] * 2
    assert callback.events == ["setup 100", "begin fit", *rounds, "end fit", "teardown"]
    assert_same_model(model, GradientBoostingRegressor(n_estimators=2).fit(X, Y))
    assert_same_model(model, snapshots[0])
    assert model.history_["validation_loss"][-1] == model.history_["train_loss"][-1]


def test_sklearn_scoring_monitor_records_each_round():
    monitor = ScoringMonitor(scoring_train="r2")
    model = GradientBoostingRegressor(n_estimators=3).set_callbacks(monitor).fit(X, Y)
    log = monitor.get_logs().train_scores
    scores = [row["r2"] for row in log if row["task_name"] == "round"]
    assert len(scores) == 3
    assert scores[-1] == model.score(X, Y)


def test_interrupt_retains_completed_rounds():
    model = GradientBoostingRegressor(n_estimators=20, **SAMPLING)
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(RunAtRound(7, lambda _: signal.raise_signal(signal.SIGINT))).fit(X, Y)
    truncated_params = model.params_ | {"n_estimators": 7}
    assert_same_model(model, GradientBoostingRegressor(**truncated_params).fit(X, Y))
    model.set_callbacks().set_params(warm_start=True).fit(X, Y)
    assert_same_model(model, GradientBoostingRegressor(n_estimators=20, **SAMPLING).fit(X, Y))


def make_long_running_estimator():
    return GradientBoostingRegressor(
        n_estimators=100, learning_rate=0.8, early_stopping=True, n_iter_no_change=25, **SAMPLING
    )


def fit_until_killed(path):
    model = make_long_running_estimator().set_callbacks(
        RunAtRound(23, lambda _: os.kill(os.getpid(), signal.SIGKILL))
    )
    Checkpoint(path, every=10).resume(model).fit(X, Y)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is only safe on Linux")
def test_killed_process_resumes_from_checkpoint(tmp_path):
    child = multiprocessing.get_context("fork").Process(
        target=fit_until_killed, args=[tmp_path / "job"]
    )
    child.start()
    child.join(60)
    assert child.exitcode == -signal.SIGKILL
    resumed = Checkpoint(tmp_path / "job", every=10).resume(make_long_running_estimator())
    single_fit = make_long_running_estimator().set_params(warm_start=True).fit(X, Y)
    assert resumed.n_estimators_ == 20 > single_fit.n_estimators_
    assert_same_model(resumed.fit(X, Y), single_fit)
    np.testing.assert_equal(resumed.history_, single_fit.history_)
    assert [path.name for path in tmp_path.iterdir()] == ["job"]


def compute_squared_error_derivatives(y, raw):
    return raw - y, np.ones_like(raw)


@pytest.mark.parametrize(
    "options",
    [
        {"validation_every": 7},
        {"loss": compute_squared_error_derivatives, "validation_every": 3},
        {"n_iter_no_change": 2},
        {"early_stopping": False},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("has_init_model", [False, True])
@pytest.mark.parametrize("stop_round", [4, 20, 40])
@pytest.mark.filterwarnings("ignore:n_iter_no_change=25 has no effect")
def test_resumed_fit_matches_uninterrupted_fit(options, has_init_model, stop_round, tmp_path):
    def make_estimator():
        return make_long_running_estimator().set_params(n_estimators=40, **options)

    init_model = GradientBoostingRegressor(n_estimators=3, **SAMPLING).fit(X, Y)
    fit_args = {"X": X, "y": Y, "init_model": init_model if has_init_model else None}
    checkpoint = Checkpoint(tmp_path / "job", every=1)
    interrupted = make_estimator().set_callbacks(RunAtRound(stop_round, lambda _: True))
    checkpoint.resume(interrupted).fit(**fit_args)
    uninterrupted = Checkpoint(tmp_path / "other_job").resume(make_estimator()).fit(**fit_args)
    assert_same_model(checkpoint.resume(make_estimator()).fit(**fit_args), uninterrupted)


def test_early_stopping_never_truncates_init_model():
    fit_args = {"X": X[:200], "y": Y[:200], "X_val": X[200:], "y_val": -Y[200:]}
    initial = GradientBoostingRegressor(learning_rate=0.8, early_stopping=False).fit(**fit_args)
    assert initial.history_["validation_loss"].argmin() < 50
    assert GradientBoostingRegressor().fit(**fit_args, init_model=initial).n_estimators_ >= 100


def test_checkpoint_in_missing_directory_raises(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        Checkpoint(tmp_path / "absent" / "job").resume(make_long_running_estimator()).fit(X, Y)


@pytest.mark.parametrize(
    "change",
    [{"y": -Y}, {"X": X[::-1]}, {"X": X * 2}, {"sample_weight": np.arange(1500) % 2 + 1}],
    ids=["targets", "rows", "units", "weights"],
)
def test_checkpoint_of_different_data_raises(change, tmp_path):
    def make_resumed_estimator():
        return Checkpoint(tmp_path / "job", 2).resume(GradientBoostingRegressor(n_estimators=4))

    initial = make_resumed_estimator().fit(X, Y)
    with pytest.raises(ValueError, match="checkpoint was written for other rows"):
        make_resumed_estimator().fit(**{"X": X, "y": Y} | change)
    resumed_again = make_resumed_estimator().fit(Dataset(X, Y))
    assert_same_model(resumed_again, initial)
    # After the checkpointed fit has finished, a warm start accepts any data.
    assert (
        resumed_again.set_params(n_estimators=5).fit(**{"X": X, "y": Y} | change).n_estimators_ == 5
    )


@pytest.mark.parametrize(
    "estimator_class", [GradientBoostingRegressor, boostcore.RandomForestRegressor]
)
def test_resume_rejects_model_file_that_is_not_checkpoint(estimator_class, tmp_path):
    path = tmp_path / "job"
    estimator_class(n_estimators=2).fit(X, Y).save(path)
    file_bytes, estimator = path.read_bytes(), GradientBoostingRegressor(n_estimators=4)
    attributes = vars(estimator).copy()
    with pytest.raises(ValueError, match="is not a checkpoint"):
        Checkpoint(path).resume(estimator)
    assert path.read_bytes() == file_bytes
    assert vars(estimator) == attributes


@pytest.mark.parametrize("file_exists", [False, True])
@pytest.mark.parametrize(
    "estimator_class", [boostcore.RandomForestRegressor, boostcore.AdaBoostRegressor]
)
def test_resume_requires_gradient_boosting_estimator(estimator_class, file_exists, tmp_path):
    checkpoint = Checkpoint(tmp_path / "job", every=1)
    if file_exists:
        checkpoint.resume(GradientBoostingRegressor(n_estimators=2)).fit(X, Y)
    assert checkpoint.path.exists() == file_exists
    with pytest.raises(TypeError, match="gradient boosting estimator"):
        checkpoint.resume(estimator_class())


def test_checkpoint_round_trips_through_pickle(tmp_path):
    restored = pickle.loads(pickle.dumps(Checkpoint(tmp_path / "job", every=3)))
    assert (restored.path, restored.every) == (tmp_path / "job", 3)


@pytest.mark.parametrize("file_type", ["model", "text"])
def test_checkpoint_callback_never_overwrites_other_file(file_type, tmp_path):
    path = tmp_path / "job"
    if file_type == "model":
        GradientBoostingRegressor(n_estimators=2).fit(X, Y).save(path)
    else:
        path.write_text("a,b\n1,2\n")
    expected_bytes = path.read_bytes()
    with pytest.raises(ValueError, match="is not a checkpoint"):
        GradientBoostingRegressor(n_estimators=2).set_callbacks(Checkpoint(path, 1)).fit(X, Y)
    assert path.read_bytes() == expected_bytes


def test_checkpoint_callback_replaces_empty_file_and_checkpoint(tmp_path):
    (path := tmp_path / "job").touch()
    for n_estimators in (2, 3):
        model = GradientBoostingRegressor(n_estimators=n_estimators)
        model.set_callbacks(Checkpoint(path, 1)).fit(X, Y)
        assert boostcore.load(path).n_rounds == n_estimators


def fit_with_checkpoint(path, **changes):
    params = {"n_estimators": 4, "learning_rate": 0.3, "max_depth": 3} | changes
    return Checkpoint(path, every=2).resume(GradientBoostingRegressor(**params)).fit(X, Y)


@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate": 0.2},
        {"learning_rate": "auto"},
        {"n_estimators": "auto"},
        {"max_depth": None},
        {"max_leaf_nodes": 4},
        {"loss": "huber"},
        {"preset": "plain"},
        {"random_state": 1},
        {"early_stopping": True},
        {"monotonic_cst": {0: 1}},
    ],
    ids=str,
)
def test_checkpoint_of_different_params_raises(change, tmp_path):
    fit_with_checkpoint(tmp_path / "job")
    with pytest.raises(ValueError, match=f"{next(iter(change))} is .*checkpoint was written with"):
        fit_with_checkpoint(tmp_path / "job", **change)


def test_checkpoint_accepts_more_rounds_and_other_execution_params(tmp_path):
    fit_with_checkpoint(tmp_path / "job")
    resumed = fit_with_checkpoint(tmp_path / "job", n_estimators=8, n_jobs=1, verbose=0)
    assert_same_model(resumed, fit_with_checkpoint(tmp_path / "other_job", n_estimators=8))


@pytest.mark.parametrize("warm_start", [False, True])
def test_warm_start_on_new_data_without_remaining_rounds_raises(warm_start):
    model = GradientBoostingRegressor(n_estimators=3, warm_start=warm_start).fit(X, Y)
    model = pickle.loads(pickle.dumps(model)).set_params(warm_start=True)
    with pytest.raises(ValueError, match="all n_estimators=3 rounds are already fitted"):
        model.fit(X, -Y)
    with pytest.warns(UserWarning, match="warm_start added no round"):
        model.set_params(learning_rate=0.7).fit(X, Y)


def test_warm_start_after_early_stopping_learns_new_data_or_warns():
    model = GradientBoostingRegressor(learning_rate=0.5, warm_start=True).fit(X, Y)
    assert model.fit(X, -Y).score(X, -Y) > 0.5
    validation_args = {"X_val": X, "y_val": -Y}
    with pytest.warns(UserWarning, match="warm_start added no round"):
        model.fit(X, Y, **validation_args)


@pytest.mark.parametrize("batch_classes", [[0, 2], [1]])
@pytest.mark.parametrize(
    "params",
    [{"n_estimators": 3}, {"n_estimators": 100}, {}, {"class_weight": "balanced"}],
    ids=str,
)
def test_training_continues_on_batch_without_some_classes(batch_classes, params):
    y = discretize_target(Y, 3)
    rows = np.isin(y, batch_classes)
    model = GradientBoostingClassifier(n_estimators=5, warm_start=True).fit(X, y)
    continued = GradientBoostingClassifier(**params).fit(X[rows], y[rows], init_model=model)
    for estimator in (continued, model.set_params(n_estimators=8).fit(X[rows], y[rows])):
        assert estimator.classes_.tolist() == [0, 1, 2]
        assert estimator.n_estimators_ > 5
        assert np.isfinite(estimator.predict_proba(X)).all()
