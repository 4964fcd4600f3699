"""`preset="best"`: the members, their weights, and the model that averages them."""

import io
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from datasets import discretize_target, make_mixed_features, make_regression, serialize_model
from sklearn.callback import FitCallback
from sklearn.metrics import log_loss

import boostcore
from boostcore import (
    Checkpoint,
    Dataset,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from boostcore._runtime import progress
from boostcore._training.portfolio.weighting import fit_weights

X, Y = make_regression(400, noise_scale=0.5)
X_VAL, Y_VAL = make_regression(400, seed=1, noise_scale=0.5)
PARAMS = {"preset": "best", "n_estimators": 25, "n_jobs": 1}


def make_regressor(**params):
    return GradientBoostingRegressor(**PARAMS | params)


def make_classifier(**params):
    return GradientBoostingClassifier(**PARAMS | params)


def count_kept_members(estimator):
    return sum(member["weight"] > 0 for member in estimator.members_)


@pytest.fixture(scope="module")
def fitted():
    return make_regressor().fit(X, Y)


class RoundCounter(FitCallback):
    """A callback that stops or interrupts the fit after `n_rounds` rounds."""

    def __init__(self, n_rounds, raises_interrupt=False):
        self.n_remaining_rounds, self.raises_interrupt = n_rounds, raises_interrupt

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        if context.task_name != "round":
            return False
        self.n_remaining_rounds -= 1
        if self.n_remaining_rounds:
            return False
        self.predictions = fitted_estimator.predict(X_VAL)
        if self.raises_interrupt:
            raise KeyboardInterrupt
        return True


# --- Weights ---


def test_weights_recover_a_convex_combination():
    members = np.random.default_rng(0).random((4, 1, 1, 500))
    targets = 0.25 * members[0] + 0.75 * members[2]
    weights = fit_weights(members, lambda scores: ((scores[0] - targets) ** 2).mean())
    assert weights == pytest.approx([0.25, 0, 0.75, 0], abs=0.051)
    assert sum(weights) == pytest.approx(1)


def test_average_has_the_reported_loss_on_the_validation_set():
    model = make_regressor(scoring=["loss", "mae"]).fit(X, Y, X_val=X_VAL, y_val=Y_VAL)
    errors = model.predict(X_VAL) - Y_VAL
    assert count_kept_members(model) > 1
    assert model.members_[-1]["average_loss"] == pytest.approx((errors**2).mean())
    assert model.history_["validation_mae"][-1] == pytest.approx(abs(errors).mean())
    assert model.members_[-1]["average_loss"] < min(member["loss"] for member in model.members_)


def test_weights_minimize_the_loss_if_another_metric_stops_the_members():
    y, y_val = discretize_target(Y, 3), discretize_target(Y_VAL, 3)
    model = make_classifier(scoring="accuracy", validation_every=4)
    model.fit(X, y, X_val={"first": X_VAL, "second": X}, y_val={"first": y_val, "second": y})
    assert model.members_[-1]["average_loss"] == pytest.approx(
        log_loss(y_val, model.predict_proba(X_VAL))
    )
    assert model.history_["second_accuracy"][-1] == pytest.approx(model.score(X, y))


def test_first_member_is_the_auto_preset(fitted):
    auto = make_regressor(preset="auto", early_stopping=True).fit(X, Y)
    assert fitted.members_[0]["loss"] == pytest.approx(auto.history_["validation_loss"].min())
    assert fitted.validation_plan_ == auto.validation_plan_
    assert auto.members_ == []


# --- Selection of the members ---


def test_oblique_target_keeps_derived_features_and_prunes_other_members():
    def compute_target(X):
        return np.abs(X.sum(axis=1))

    best, auto = (
        make_regressor(preset=preset, n_estimators=60, early_stopping=True).fit(
            X, compute_target(X)
        )
        for preset in ("best", "auto")
    )
    best_error, auto_error = (1 - m.score(X_VAL, compute_target(X_VAL)) for m in (best, auto))
    assert best_error < auto_error / 2
    assert "derived features" in max(best.members_, key=lambda member: member["weight"])["name"]
    assert "pruned" in [member["stop_reason"] for member in best.members_]


def test_noise_skips_the_expensive_members():
    names = [member["name"] for member in make_regressor().fit(X, Y_VAL).members_]
    assert names == ["default trees", "default trees, linear leaves", "small trees", "exact trees"]


@pytest.mark.parametrize("params", [{"linear_leaves": False}, {"vector_leaves": True}])
def test_explicit_leaf_type_applies_to_all_members(params):
    model = make_classifier(n_estimators=5, **params).fit(X, discretize_target(Y, 3))
    assert not any("linear" in member["name"] for member in model.members_)


def test_validation_every_does_not_make_data_count_as_noise():
    model = make_regressor(n_estimators=5, validation_every=5).fit(X, Y)
    assert "derived features" in model.members_[1]["name"]


def test_stacking_passes_raw_values():
    stack = boostcore.StackingRegressor([("best", make_regressor(n_estimators=5))], cv=2).fit(X, Y)
    assert any("derived" in member["name"] for member in stack.estimators_[0].members_)


# --- Losses and inputs ---


def compute_squared_error_derivatives(y, raw):
    return raw - y, np.ones_like(raw)


@pytest.mark.parametrize(
    "loss", ["absolute_error", "huber", "gamma", "tweedie", compute_squared_error_derivatives]
)
def test_regression_losses(loss):
    shift = 1 - min(Y.min(), Y_VAL.min())
    model = make_regressor(loss=loss).fit(X, Y + shift, np.arange(400) % 3)
    auto = make_regressor(loss=loss, preset="auto", early_stopping=True)
    auto.fit(X, Y + shift, np.arange(400) % 3)
    assert model.score(X_VAL, Y_VAL + shift) > auto.score(X_VAL, Y_VAL + shift) - 0.02


@pytest.mark.parametrize("scoring", ["loss", "mae"])
def test_average_has_the_reported_custom_loss(scoring):
    def compute_logistic_derivatives(y, raw):
        probabilities = scipy.special.expit(raw)
        return probabilities - y, probabilities * (1 - probabilities)

    y, y_val = (1.0 * (values > np.median(Y)) for values in (Y, Y_VAL))
    model = make_regressor(loss=compute_logistic_derivatives, scoring=scoring)
    model.fit(X, y, X_val=X_VAL, y_val=y_val)
    expected = log_loss(y_val, scipy.special.expit(model.predict(X_VAL))) - np.log(2)
    assert model.members_[-1]["average_loss"] == pytest.approx(expected, abs=2e-3)


def test_quantiles_have_their_coverage():
    model = make_regressor(loss="quantile", quantile=[0.1, 0.5, 0.9]).fit(X, Y)
    coverage = (Y_VAL[:, None] < model.predict(X_VAL)).mean(axis=0)
    np.testing.assert_allclose(coverage, [0.1, 0.5, 0.9], atol=0.07)


@pytest.mark.parametrize("validation_fraction", ["auto", 0.3])
def test_poisson_predictions_sum_to_the_targets(validation_fraction):
    rng = np.random.default_rng(0)
    offset = rng.random(400)
    counts = rng.poisson(np.exp(offset + X[:, 0] + X[:, 1]))
    model = make_regressor(loss="poisson", validation_fraction=validation_fraction)
    model.fit(X, counts, offset=offset)
    assert model.predict(X, offset=offset).sum() == pytest.approx(counts.sum(), rel=1e-9)


def test_several_targets():
    model = make_regressor().fit(X, np.column_stack([Y, 1000 * X[:, 2]]))
    assert model.score(X_VAL, np.column_stack([Y_VAL, 1000 * X_VAL[:, 2]])) > 0.75


def test_class_weights_favor_the_rare_class():
    y, y_val = (values > np.quantile(Y, 0.9) for values in (Y, Y_VAL))
    balanced, unweighted = (
        make_classifier(class_weight=class_weight).fit(X, y).predict(X_VAL)[y_val].mean()
        for class_weight in ("balanced", None)
    )
    assert balanced > max(unweighted, 0.75)


def test_ranker_reports_the_ndcg_of_the_average():
    qid, grades, grades_val = np.arange(400) % 40, *(discretize_target(y, 4) for y in (Y, Y_VAL))
    model = GradientBoostingRanker(**PARAMS)
    model.fit(X, grades, qid=qid, X_val=X_VAL, y_val=grades_val, qid_val=qid)
    ndcg = model.score(X_VAL, grades_val, qid=qid)
    assert model.members_[-1]["average_loss"] == pytest.approx(1 - ndcg)


@pytest.mark.parametrize("convert", [scipy.sparse.csr_array, Dataset])
def test_sparse_and_binned_input(convert, fitted):
    model = make_regressor().fit(convert(X), Y, groups=np.arange(400) // 4)
    assert "groups" in model.validation_plan_
    assert model.score(X_VAL, Y_VAL) > fitted.score(X_VAL, Y_VAL) - 0.05


def test_too_few_rows_to_validate_give_the_auto_preset():
    best, auto = (GradientBoostingRegressor(preset=p).fit(X[:20], Y[:20]) for p in ("best", "auto"))
    assert serialize_model(best) == serialize_model(auto)
    assert best.members_ == []


# --- Parameters ---


def test_all_members_use_explicit_params():
    model = make_regressor(max_leaf_nodes=3, min_samples_leaf=40).fit(X, Y)
    assert model.model_.trees.n_nodes.max() == 5
    assert model.model_.trees.cover.min() >= 40
    assert max(member["n_rounds"] for member in model.members_) <= 25


def test_max_bins_applies_to_derived_features():
    model = make_regressor(max_bins=4, n_estimators=5).fit(X, Y, X_val=X_VAL, y_val=Y_VAL).model_
    assert model.derived_features
    # Both searches can select a feature, each with its own three edges.
    assert max(len(edges) for edges in model.trees.bin_edges if edges is not None) <= 2 * 3


def test_monotonic_constraint_holds():
    model = make_regressor(monotonic_cst=[1, -1, 0]).fit(X, Y)
    for column, direction in ((0, 1), (1, -1)):
        increased = X_VAL + 0.1 * np.eye(3)[column]
        assert (direction * (model.predict(increased) - model.predict(X_VAL)) >= -1e-12).all()


def test_interaction_constraint_holds():
    model = make_regressor(interaction_cst="no_interactions").fit(X, Y + X[:, 0] * X[:, 1])
    first, second = X_VAL[:200], X_VAL[200:]
    is_swapped = np.array([True, False, False])
    swapped = np.where(is_swapped, first, second), np.where(is_swapped, second, first)
    np.testing.assert_allclose(
        sum(map(model.predict, swapped)), model.predict(first) + model.predict(second), atol=1e-9
    )


def test_holdout_members_are_refitted_on_all_rows():
    model = make_regressor(validation_fraction=0.25).fit(X, Y)
    trees = model.model_.trees
    assert model.validation_plan_.endswith("refit on all rows")
    assert trees.cover.max() == 400


def test_model_does_not_depend_on_thread_count():
    X, y, categorical = make_mixed_features(500)
    first, second = (
        make_regressor(categorical_features=categorical, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert serialize_model(first) == serialize_model(second)
    assert first.members_ == second.members_


def test_params_reproduce_the_fit():
    model = make_regressor(random_state=np.random.RandomState(1)).fit(X, Y)
    refitted = GradientBoostingRegressor(**model.params_).fit(X, Y)
    assert serialize_model(refitted) == serialize_model(model)


def test_unsupported_combinations_raise(tmp_path):
    with pytest.raises(ValueError, match=r"preset='best'.* early_stopping=False"):
        make_regressor(early_stopping=False).fit(X, Y)
    with pytest.raises(ValueError, match=r"preset='best'.* warm_start"):
        make_regressor(warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match=r"preset='best'.* init_model"):
        make_regressor().fit(X, Y, init_model=make_regressor().set_params(preset="plain").fit(X, Y))
    with pytest.raises(ValueError, match=r"preset='best'.* Checkpoint"):
        make_regressor().set_callbacks(Checkpoint(tmp_path / "checkpoint")).fit(X, Y)
    with pytest.raises(ValueError, match=r"cross_validate .* preset='best'"):
        boostcore.cross_validate(make_regressor(), X, Y)


# --- The fitted estimator ---


def test_stages_and_history_have_one_entry_per_round(fitted):
    stages = list(fitted.staged_predict(X_VAL))
    assert {len(stages), *map(len, fitted.history_.values())} == {fitted.n_estimators_}
    np.testing.assert_allclose(stages[-1], fitted.predict(X_VAL))
    assert fitted.history_["validation_loss"][-1] == fitted.members_[-1]["average_loss"]
    assert (np.diff(fitted.history_["train_loss"]) <= 0).all()


def test_gains_have_the_same_scale_with_derived_features():
    y = np.abs(X.sum(axis=1))
    best, auto = (make_regressor(preset=p, early_stopping=True).fit(X, y) for p in ("best", "auto"))
    assert best.model_.derived_features
    assert best.model_.trees.gain.sum() == pytest.approx(auto.model_.trees.gain.sum(), rel=0.3)


def test_shap_values_add_up(fitted):
    values = fitted.model_.shap_values(X_VAL[:20])
    assert values.shape == (20, 3)
    totals = values.sum(axis=1) + fitted.model_.expected_value
    np.testing.assert_allclose(totals, fitted.predict(X_VAL[:20]), atol=1e-6)


def test_pickle_and_file_preserve_the_fit(fitted, tmp_path):
    restored = pickle.loads(pickle.dumps(fitted))
    assert (restored.members_, restored.params_) == (fitted.members_, fitted.params_)
    fitted.save(tmp_path / "model")
    for model in (restored, boostcore.load(tmp_path / "model")):
        np.testing.assert_array_equal(model.predict(X_VAL), fitted.predict(X_VAL))


def test_callback_stops_all_members():
    model = make_regressor().set_callbacks(RoundCounter(30)).fit(X, Y)
    assert [member["stop_reason"] for member in model.members_] == ["n_estimators", "callback"]


@pytest.mark.parametrize(("n_rounds", "expected_member_count"), [(5, 0), (30, 1)])
def test_interrupt_keeps_the_model_so_far(n_rounds, expected_member_count):
    callback = RoundCounter(n_rounds, raises_interrupt=True)
    model = make_regressor().set_callbacks(callback)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert len(model.members_) == expected_member_count
    np.testing.assert_array_equal(model.predict(X_VAL), callback.predictions)


def test_verbose_prints_the_member_table(capsys):
    model = make_regressor(verbose=100).fit(X, Y)
    header, *rows = capsys.readouterr().out.splitlines()[-len(model.members_) - 1 :]
    assert header.startswith("member")
    for row, member in zip(rows, model.members_, strict=True):
        assert row.startswith(member["name"])
        assert row.endswith(f"{member['weight']:.2f}")


def test_progress_bar_counts_members(monkeypatch):
    monkeypatch.setattr(progress, "is_interactive", lambda: True)
    monkeypatch.setattr(progress, "PROGRESS_BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", stream := io.StringIO())
    make_regressor(n_estimators=2).fit(X, Y)
    assert "member" in stream.getvalue()
    assert "round" not in stream.getvalue()
