"""`time_limit`, with a fake clock that advances by one second in each round."""

import pickle

import numpy as np
import pytest
from datasets import assert_same_model, make_regression, serialize_model
from sklearn.base import clone

from boostcore import Checkpoint, GradientBoostingRanker, GradientBoostingRegressor, cross_validate
from boostcore._training import deadline
from boostcore._training.boosting.learner import BoostingLearner

X, Y = make_regression(400)
X_VAL, Y_VAL = make_regression(200, seed=1)


class FakeClock:
    def __init__(self):
        self.seconds = 0

    def get_time(self):
        return self.seconds


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock, train_round = FakeClock(), BoostingLearner.train_round

    def train_round_in_one_second(learner, round_index):
        clock.seconds += 1
        return train_round(learner, round_index)

    monkeypatch.setattr(deadline, "monotonic", clock.get_time)
    monkeypatch.setattr(BoostingLearner, "train_round", train_round_in_one_second)
    return clock


def make_regressor(**params):
    return GradientBoostingRegressor(n_jobs=1, **params)


@pytest.mark.parametrize(("time_limit", "expected_rounds"), [(7, 7), (7.5, 8), (1e-9, 1)])
def test_no_round_begins_after_time_limit(time_limit, expected_rounds):
    model = make_regressor(preset="plain", time_limit=time_limit).fit(X, Y)
    assert_same_model(model, make_regressor(preset="plain", n_estimators=expected_rounds).fit(X, Y))


@pytest.mark.parametrize("preset", ["plain", "auto", "best"])
def test_time_limit_that_is_not_reached_has_no_effect(preset):
    expected = make_regressor(preset=preset, n_estimators=10).fit(X, Y)
    actual = make_regressor(preset=preset, n_estimators=10, time_limit=1e6).fit(X, Y)
    assert serialize_model(actual) == serialize_model(expected)


def test_each_warm_start_has_the_full_time_limit():
    model = make_regressor(preset="plain", warm_start=True, time_limit=4)
    assert model.fit(X, Y).fit(X, Y).n_estimators_ == 8


def test_checkpoint_resumes_with_another_time_limit(tmp_path):
    checkpoint = Checkpoint(tmp_path / "job", every=1)
    for time_limit, expected_rounds in ((2, 2), (3, 5), (None, 8)):
        model = make_regressor(preset="plain", n_estimators=8, time_limit=time_limit)
        assert checkpoint.resume(model).fit(X, Y).n_estimators_ == expected_rounds
    assert_same_model(model, make_regressor(preset="plain", n_estimators=8).fit(X, Y))


def test_ranker_resumes_a_checkpoint_after_time_limit(tmp_path):
    checkpoint = Checkpoint(tmp_path / "job", every=1)
    ranker = GradientBoostingRanker(preset="plain", n_estimators=6, time_limit=3, n_jobs=1)
    for expected_rounds in (3, 6):
        model = checkpoint.resume(clone(ranker)).fit(X, Y > 0, qid=np.arange(400) // 10)
        assert model.n_estimators_ == expected_rounds


class RegressorWithoutTimeLimit(GradientBoostingRegressor):
    """A subclass whose constructor lists only the parameters of an earlier release."""

    omitted_names = ("learning_rate_growth", "vector_leaves", "linear_leaves", "time_limit")

    @classmethod
    def _get_param_names(cls):
        return [name for name in super()._get_param_names() if name not in cls.omitted_names]


def test_subclass_without_the_added_params_fits_and_unpickles():
    model = RegressorWithoutTimeLimit(n_estimators=3, n_jobs=1).fit(X, Y)
    assert model.params_.keys() <= model.get_params().keys()
    for name in model.omitted_names:
        delattr(model, name)
    restored = pickle.loads(pickle.dumps(model))
    assert_same_model(restored.fit(X, Y), make_regressor(n_estimators=3).fit(X, Y))


def test_pilot_leaves_most_of_the_time_to_the_final_fit(clock):
    model = make_regressor(n_estimators=200, time_limit=40).fit(X, Y)
    assert (clock.seconds, model.n_estimators_) == (40, 30)


def test_incomplete_refit_is_discarded():
    params = {"n_estimators": 20, "validation_fraction": 0.25}
    complete, incomplete = (
        make_regressor(time_limit=time_limit, **params).fit(X, Y) for time_limit in (40, 30)
    )
    assert complete.model_.trees.cover[0] == 400
    assert "refit" in complete.validation_plan_
    assert incomplete.model_.trees.cover[0] == 300
    assert "refit" not in incomplete.validation_plan_


def test_portfolio_keeps_the_members_so_far(clock):
    # The constraint disables the search for derived features, whose rounds would also count.
    model = make_regressor(
        preset="best", n_estimators=20, time_limit=25, interaction_cst="pairwise"
    )
    model.fit(X, Y, X_val=X_VAL, y_val=Y_VAL)
    assert clock.seconds == 25
    assert [member["stop_reason"] for member in model.members_] == ["n_estimators", "time_limit"]
    error = ((model.predict(X_VAL) - Y_VAL) ** 2).mean()
    assert error <= model.members_[0]["loss"] * (1 + 1e-9)


def test_no_member_begins_after_a_search_that_reaches_time_limit():
    model = make_regressor(preset="best", n_estimators=20, time_limit=6 * 20 + 1).fit(X, Y)
    assert [member["weight"] for member in model.members_] == [1]


def test_cross_validate_stops_at_time_limit():
    result = cross_validate(make_regressor(time_limit=12), X, Y, cv=3)
    assert result.scores["validation_loss"].shape == (3, 4)


def test_pickled_deadline_keeps_its_remaining_time(clock):
    pickled = pickle.dumps(deadline.Deadline(10))
    clock.seconds = 1000  # the clock of another machine
    restored = pickle.loads(pickled)
    assert not restored.has_passed()
    clock.seconds += 10
    assert restored.has_passed()
