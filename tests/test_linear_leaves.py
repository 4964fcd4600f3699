"""Linear leaves: the fit and the prediction against references, and the features around them."""

import json
import pickle
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import discretize_target
from fake_cluster import fit_distributed
from fitted_models import make_frame_data
from matplotlib.figure import Figure
from scipy import sparse

import boostcore
import boostcore.plot
from boostcore import GradientBoostingClassifier as Classifier
from boostcore import GradientBoostingRanker as Ranker
from boostcore import GradientBoostingRegressor as Regressor
from boostcore._model.linear_terms import LinearTerms
from boostcore._model.model_averaging import average_models
from boostcore._thresholds.linear_leaves import RELATIVE_RIDGE

FIXTURES = Path(__file__).parent / "fixtures"
PARAMS = {"preset": "plain", "n_estimators": 8, "max_leaf_nodes": 12, "linear_leaves": True}
N_FEATURES = 6


def make_rows(n_rows, seed=0, missing_fraction=0.05):
    """Return uniform features, of which the last two have missing values, and a smooth target."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, N_FEATURES))
    y = X @ np.linspace(1, 2, N_FEATURES) + 2 * X[:, 0] * X[:, 1] + rng.normal(0, 0.05, n_rows)
    X[:, -2:][rng.random((n_rows, 2)) < missing_fraction] = np.nan
    return X, y


def make_extreme_rows(n_rows):
    """Return rows with zeros, outliers, infinities and missing values in every column."""
    rng = np.random.default_rng(1)
    X, _ = make_rows(n_rows, seed=1)
    for value in (0, 1e30, -3, np.inf, -np.inf, np.nan):
        X[rng.random(X.shape) < 0.03] = value
    return X


@cache
def get_model(n_classes=0):
    X, y = make_rows(1500)
    if n_classes:
        return Classifier(**PARAMS).fit(X, discretize_target(y, n_classes)).model_
    return Regressor(**PARAMS).fit(X, y).model_


def get_leaves(model):
    frame = model.to_frame()
    return frame[frame["feature"].isna()]


def predict_reference(model, X):
    """Return the raw scores, and the sum of the terms by feature, from `to_frame` and `apply`."""
    scores, leaf_indices = np.tile(model.base, (len(X), 1)), model.apply(X)
    term_sums = np.zeros((*X.shape, len(model.base)))
    for leaf in get_leaves(model).itertuples():
        rows = leaf_indices[:, leaf.tree] == leaf.node
        scores[rows, leaf.output] += leaf.value
        for term in leaf.terms:
            deviations = X[rows, term["feature"]].clip(term["low"], term["high"]) - term["center"]
            term_sums[rows, term["feature"], leaf.output] += term["slope"] * np.nan_to_num(
                deviations
            )
    return (scores + term_sums.sum(axis=1)).squeeze(), term_sums.squeeze()


def list_path_features(frame, node):
    """Return the distinct features on the path from a leaf up to the root."""
    parents = frame[(frame["left"] == node) | (frame["right"] == node)]
    if parents.empty:
        return []
    feature, parent = parents["feature"].item(), parents["node"].item()
    return list(dict.fromkeys([feature, *list_path_features(frame, parent)]))


@pytest.mark.parametrize(
    ("loss", "l2", "seed"), [("squared_error", 3, 0), ("poisson", 0, 1), ("log_loss", 3, 2)]
)
def test_slopes_are_the_ridge_newton_step(loss, l2, seed):
    X, y = make_rows(2500, seed)
    weights = np.random.default_rng(seed).integers(1, 4, len(y))
    weights[: len(y) // 2 + 1] = 1  # a median of 1 leaves the weights unscaled
    y = {"squared_error": y, "poisson": np.exp(y / 4), "log_loss": y > 0}[loss]
    estimator = (Classifier if loss == "log_loss" else Regressor)(**PARAMS, loss=loss)
    estimator.set_params(n_estimators=2, max_leaf_nodes=30, l2_regularization=l2)
    model = estimator.fit(X, y, sample_weight=weights).model_
    scores = model.predict_raw(X, rounds=(0, 1))
    means = {"poisson": np.exp(scores), "log_loss": 1 / (1 + np.exp(-scores))}.get(loss, scores)
    hessians = weights * {"poisson": means, "log_loss": means * (1 - means)}.get(loss, 1.0)
    gradients, frame = weights * (means - y), model.to_frame().query("tree == 1")
    n_checked_terms = 0
    for leaf in frame[frame["feature"].isna()].itertuples():
        rows = model.apply(X)[:, 1] == leaf.node
        features = list_path_features(frame, leaf.node)[:4]
        features = [i for i in features if np.isfinite(X[rows, i]).sum() > 1]
        values, leaf_hessians = X[rows][:, features], hessians[rows]
        present_hessians = leaf_hessians @ np.isfinite(values)
        centers = leaf_hessians @ np.nan_to_num(values) / present_hessians
        deviations = np.nan_to_num(values - centers)
        matrix = deviations.T * leaf_hessians @ deviations
        matrix += np.diag(matrix.diagonal() * (RELATIVE_RIDGE + l2 / present_hessians))
        slopes = -0.1 * np.linalg.solve(matrix, gradients[rows] @ deviations)
        terms = pd.DataFrame(leaf.terms)
        assert terms["feature"].tolist() == features
        expected = np.column_stack([slopes, centers, np.nanmin(values, 0), np.nanmax(values, 0)])
        np.testing.assert_allclose(terms[["slope", "center", "low", "high"]], expected, atol=1e-6)
        n_checked_terms += len(terms)
    assert n_checked_terms > 60


@pytest.mark.parametrize("n_classes", [0, 3])
def test_all_prediction_paths_equal_the_reference(n_classes):
    model, X = get_model(n_classes), make_extreme_rows(3000)
    scores = model.predict_raw(X)
    np.testing.assert_allclose(scores, predict_reference(model, X)[0], atol=1e-12)
    for n_rows in (1, 2, 40):
        np.testing.assert_array_equal(model.predict_raw(X[:n_rows]), scores[:n_rows])
    for table in (np.asfortranarray(X), sparse.csr_array(X), pd.DataFrame(X)):
        np.testing.assert_array_equal(model.predict_raw(table, n_jobs=2), scores)
        stages = list(model.staged_raw(table))
        np.testing.assert_array_equal(stages[-1], scores)
        np.testing.assert_array_equal(stages[2], model.predict_raw(table, rounds=(0, 3)))


def test_frames_and_dicts_give_equal_predictions():
    X, y = make_frame_data(1500)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(y.round(1), "D")
    for table in (X, X.drop(columns="day")):
        model = Regressor(**PARAMS).fit(table, y).model_
        predictions = model.predict(table[table.columns[::-1]])
        assert np.mean((predictions - y) ** 2) == pytest.approx(model.history["train_loss"][-1])
        for index, row in enumerate(table[:30].to_dict("records")):
            assert model.predict(row) == predictions[index]
    term_features = {term["feature"] for terms in get_leaves(model)["terms"] for term in terms}
    assert "net size" in term_features
    assert term_features.isdisjoint({"town", "shop"})


def test_trees_too_large_to_compile():
    X, y = make_rows(3000)
    params = PARAMS | {"n_estimators": 2, "max_leaf_nodes": 300, "min_samples_leaf": 3}
    model = Regressor(**params).fit(X, y).model_
    assert model.trees.n_nodes.max() > 512
    np.testing.assert_allclose(model.predict(X), predict_reference(model, X)[0], atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_shap_values_add_each_term_to_its_feature(n_classes):
    model, X = get_model(n_classes), make_extreme_rows(300)
    constant_model = replace(model, trees=replace(model.trees, linear_terms=None))
    values = model.shap_values(X)
    expected = constant_model.shap_values(X) + predict_reference(model, X)[1]
    np.testing.assert_allclose(values, expected, atol=1e-12)
    totals = values.sum(axis=1) + model.expected_value
    np.testing.assert_allclose(totals, model.predict_raw(X), atol=1e-12)
    totals = model.shap_values(X, rounds=(2, 5)).sum(axis=1) + model.expected_value_of((2, 5))
    np.testing.assert_allclose(totals, model.predict_raw(X, rounds=(2, 5)), atol=1e-12)


def test_default_preset_has_lower_loss_on_a_smooth_target():
    (X, y), (X_test, y_test) = (make_rows(800, seed, missing_fraction=0) for seed in (0, 1))
    errors = {}
    for linear_leaves in (False, True):
        estimator = Regressor(linear_leaves=linear_leaves, learning_rate=0.3).fit(X, y)
        errors[linear_leaves] = np.mean((estimator.predict(X_test) - y_test) ** 2)
        assert estimator.model_.trees_per_round > 1  # the folds are averaged
    assert errors[True] < 0.6 * errors[False]


def test_model_is_independent_of_threads_row_order_and_storage():
    X, y = make_rows(40_000)
    X[:, 2] *= X[:, 2] > 0.7
    X[:, 3] *= X[:, 3] > 0.97  # too sparse for a term
    order = np.random.default_rng(0).permutation(len(y))
    estimator = Regressor(**PARAMS | {"n_estimators": 4})
    expected = estimator.set_params(n_jobs=1).fit(X, y).predict(X[:500])
    for table, targets in ((X, y), (X[order], y[order]), (sparse.csc_array(X), y)):
        actual = estimator.set_params(n_jobs=3).fit(table, targets).predict(X[:500])
        np.testing.assert_array_equal(actual, expected)


def test_model_is_independent_of_feature_units():
    X, y = make_rows(1500)
    scaled = X * [1e-40, 1e40, 1e-3, 1, 7, 1] + [0, 0, 0, 1e4, 0, 0]
    params = PARAMS | {"max_bins": 4000}
    expected = Regressor(**params).fit(X, y).predict(X)
    np.testing.assert_allclose(
        Regressor(**params).fit(scaled, y).predict(scaled), expected, atol=1e-7
    )


def test_integer_weights_act_as_repeated_rows():
    X, y = make_rows(1000)
    counts = np.random.default_rng(0).choice([0, 1, 1, 1, 3], len(y))
    params = PARAMS | {"min_samples_leaf": 1, "min_child_weight": 10, "max_leaf_nodes": 6}
    expected = Regressor(**params).fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    actual = Regressor(**params).fit(X, y, sample_weight=counts).predict(X)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_training_outliers_do_not_set_the_slopes():
    X, y = make_rows(2000, missing_fraction=0)
    corrupt_X = X.copy()
    corrupt_X[:6, :3] = [[1e300], [-1e300], [np.inf], [-np.inf], [1e9], [-1e9]]
    errors = [
        np.mean((Regressor(**PARAMS).fit(table, y).predict(X) - y) ** 2) for table in (X, corrupt_X)
    ]
    assert errors[1] < 1.1 * errors[0]


def test_table_without_a_usable_feature_gets_constant_leaves():
    X, y = make_rows(500)
    for table in (X > 0, X * 1e-200, X * 1e308):
        model = Regressor(**PARAMS).fit(table, y).model_
        expected = Regressor(**PARAMS | {"linear_leaves": False}).fit(table, y).predict(table)
        np.testing.assert_array_equal(model.predict(table), expected)


def compute_squared_error_derivatives(y, scores):
    return scores - y, np.ones_like(y)


@pytest.mark.parametrize(
    ("estimator", "convert_targets"),
    [
        (Regressor(subsample=0.5), np.asarray),
        (Regressor(), lambda y: np.c_[y * 1e6, y * y]),
        (Regressor(loss="huber"), np.asarray),
        (Regressor(loss="gamma"), lambda y: np.exp(y / 3)),
        (Regressor(loss=compute_squared_error_derivatives), np.asarray),
        (Classifier(loss="exponential"), lambda y: y > 0),
        (Classifier(), lambda y: np.digitize(y, [-1, 1])),
    ],
)
def test_validation_scores_equal_the_predictions(estimator, convert_targets):
    (X, y), (X_val, y_val) = make_rows(1000), make_rows(2500, seed=1)
    y, y_val, losses = convert_targets(y), convert_targets(y_val), {}

    def compare_scores(fitted, X, _):
        method = getattr(fitted, "predict_proba", fitted.predict)
        np.testing.assert_array_equal(method(X), method(X.copy()))  # only X itself is cached
        return 0.0

    for linear_leaves in (False, True):
        estimator.set_params(**PARAMS | {"linear_leaves": linear_leaves})
        estimator.set_params(scoring=["loss", compare_scores], early_stopping=False)
        history = estimator.fit(X, y, X_val=X_val, y_val=y_val).model_.history
        losses[linear_leaves] = history["validation_loss"][-1]
    assert losses[True] < losses[False]


def test_offsets_and_ranking():
    X, y = make_rows(1000)
    offset = np.random.default_rng(0).normal(size=len(y))
    actual = Regressor(**PARAMS).fit(X, y + offset, offset=offset).predict(X)
    np.testing.assert_allclose(actual, Regressor(**PARAMS).fit(X, y).predict(X), atol=1e-5)
    qid, relevance = np.arange(len(y)) % 50, discretize_target(y, 5)
    ranker = Ranker(**PARAMS).fit(X, relevance, qid=qid, X_val=X, y_val=relevance, qid_val=qid)
    constant_ranker = Ranker(**PARAMS | {"linear_leaves": False}).fit(X, relevance, qid=qid)
    correlations = [np.corrcoef(item.predict(X), y)[0, 1] for item in (constant_ranker, ranker)]
    assert correlations[1] > correlations[0]


def test_target_encoded_features_get_no_terms():
    X, y = make_rows(1000)
    codes = np.arange(len(y)) % 200
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Categorical(codes))
    estimator = Regressor(linear_leaves=True, learning_rate=0.5).fit(frame, y + 3 * (codes % 2))
    assert estimator.feature_importances_[-1] > 0.1
    assert N_FEATURES not in estimator.model_.trees.linear_terms.terms["feature"]


def test_constraints_hold():
    X, y = make_rows(1500, missing_fraction=0)
    params = PARAMS | {"n_estimators": 30, "learning_rate": 0.4}
    model = Regressor(**params, monotonic_cst={0: 1, 1: -1}).fit(X, y).model_
    assert model.trees.linear_terms is not None
    for feature, sign in ((0, 1), (1, -1)):
        grid = X[:100, None].repeat(50, axis=1)
        grid[:, :, feature] = np.linspace(-1.5, 1.5, 50)
        predictions = model.predict(grid.reshape(-1, N_FEATURES)).reshape(100, 50)
        assert (sign * np.diff(predictions) >= 0).all()
    model = Regressor(**params, interaction_cst=[[0, 2, 3], [1, 4, 5]]).fit(X, y).model_
    first, second = X[:100], X[100:200]
    is_exchanged = np.isin(range(N_FEATURES), [0, 2, 3])
    mixed = np.where(is_exchanged, first, second), np.where(is_exchanged, second, first)
    expected = model.predict(first) + model.predict(second)
    np.testing.assert_allclose(sum(map(model.predict, mixed)), expected, atol=1e-12)


def test_continued_fits_equal_one_fit(tmp_path):
    X, y = make_rows(1500)
    expected = get_model().predict(X)
    estimator = Regressor(**PARAMS | {"n_estimators": 3}, warm_start=True).fit(X, y)
    estimator = pickle.loads(pickle.dumps(estimator)).set_params(n_estimators=8)
    np.testing.assert_array_equal(estimator.fit(X, y).predict(X), expected)
    for n_rounds in (3, 8):
        checkpoint = boostcore.Checkpoint(tmp_path / "checkpoint")
        estimator = Regressor(**PARAMS | {"n_estimators": n_rounds})
        estimator.set_callbacks(checkpoint).fit(X, y)
    np.testing.assert_array_equal(estimator.predict(X), expected)


def test_linear_and_constant_trees_combine():
    X, y = make_rows(1500)
    linear_model = get_model()
    constant_estimator = Regressor(**PARAMS | {"linear_leaves": False, "n_estimators": 5})
    constant_model = constant_estimator.fit(X, y).model_
    average = average_models([constant_model, linear_model], [1, 3])
    expected = (constant_model.predict(X) + 3 * linear_model.predict(X)) / 4
    np.testing.assert_allclose(average.predict(X), expected, atol=1e-12)
    np.testing.assert_array_equal(average.predict(X[:1]), average.predict(X)[:1])
    for estimator, initial in (
        (constant_estimator, linear_model),
        (Regressor(**PARAMS), constant_model),
    ):
        model = estimator.fit(X, y, init_model=initial).model_
        actual = model.predict(X, rounds=(0, initial.n_rounds))
        np.testing.assert_array_equal(actual, initial.predict(X))
        assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(
            model.history["train_loss"][-1]
        )


def test_cross_validate_and_stacking():
    X, y = make_rows(600)
    result = boostcore.cross_validate(Regressor(**PARAMS), X, y, cv=3)
    expected = result.scores["validation_loss"][:, result.best_round - 1].mean()
    assert np.mean((result.predictions - y) ** 2) == pytest.approx(expected)
    stack = boostcore.StackingRegressor([("linear", Regressor(**PARAMS))], cv=2).fit(X, y)
    assert stack.estimators_[0].model_.trees.linear_terms is not None


def test_unsupported_combinations_raise(tmp_path):
    X, y = make_rows(200)
    dataset = boostcore.Dataset(X, y)
    with pytest.raises(ValueError, match="linear_leaves=True does not support loss='quantile'"):
        Regressor(**PARAMS, loss="quantile", quantile=0.3).fit(X, y)
    with pytest.raises(ValueError, match="linear_leaves=True does not support a Dataset"):
        Regressor(**PARAMS).fit(dataset)
    with pytest.raises(ValueError, match="linear_leaves=True does not support distributed"):
        fit_distributed(Regressor(**PARAMS), [0, 1], [0.5], {"X": X, "y": y}, None, None)
    with pytest.raises(
        ValueError, match="vector_leaves=True cannot be combined with linear_leaves"
    ):
        Regressor(**PARAMS, vector_leaves=True).fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="stores only bins, but this model has linear leaves"):
        get_model().predict(dataset)
    with pytest.raises(ValueError, match="this model has linear leaves"):
        get_model().to_onnx(tmp_path / "model")


def test_text_shows_the_terms():
    X = np.linspace(0, 4, 401)[:, None]
    params = {"n_estimators": 1, "max_leaf_nodes": 2, "learning_rate": 1, "l2_regularization": 0}
    model = Regressor(**PARAMS | params).fit(pd.DataFrame(X, columns=["x"]), -1.01 * X[:, 0]).model_
    assert re.search(
        r": -1\.0\d* - 1 \* \(clip\('x', 2[.\d]*, 4\) - 3[.\d]*\) \(cover", model.to_text(0)
    )


def test_text_distinguishes_the_bounds_of_a_feature_far_from_zero():
    X = np.arange(401.0)[:, None] + 1_700_000_000
    model = Regressor(**PARAMS | {"n_estimators": 1, "max_leaf_nodes": 2}).fit(X, X[:, 0]).model_
    assert re.search(r"clip\(column 0, 17000002\d\d, 1700000400\) - 1700000\d{3}", model.to_text(0))


def test_tree_plot_shows_the_slopes():
    axes = boostcore.plot.tree(get_model(), max_depth=8, ax=Figure().subplots())
    leaf_texts = [text.get_text() for text in axes.texts if "cover" in text.get_text()]
    assert len(leaf_texts) == PARAMS["max_leaf_nodes"]
    assert all(
        re.search(r"\n[+-][.\d]+ \N{GREEK CAPITAL LETTER DELTA}column", text) for text in leaf_texts
    )


def test_model_file_round_trip(tmp_path):
    X = make_extreme_rows(100)
    get_model(3).save(tmp_path / "model")
    actual = boostcore.load(tmp_path / "model").predict_raw(X)
    np.testing.assert_array_equal(actual, get_model(3).predict_raw(X))


def test_version_2_model_file_loads():
    model = boostcore.load(FIXTURES / "version-2-linear.boostcore")
    expected = json.loads((FIXTURES / "version-2-linear.json").read_text())
    assert model.predict(np.array(expected["rows"], float)).tolist() == expected["predictions"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("feature", -1),
        ("feature", N_FEATURES),
        ("is_required", 1),
        ("is_required", 2),
        ("slope", np.inf),
        ("center", np.nan),
        ("low", 5),
        ("high", np.inf),
    ],
)
def test_invalid_terms_are_rejected(field, value, tmp_path):
    model = get_model()
    terms = model.trees.linear_terms.terms.copy()
    terms[field][-1] = value
    trees = replace(model.trees, linear_terms=LinearTerms(model.trees.linear_terms.starts, terms))
    with pytest.raises(ValueError, match=r"linear term|rule for missing"):
        replace(model, trees=trees).save(tmp_path / "model")
