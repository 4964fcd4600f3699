"""Validation splits follow the dependence between rows, so their scores hold for new rows."""

import numpy as np
import pandas as pd
import pytest
from datasets import make_regression
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import boostcore
from boostcore import Dataset, GradientBoostingClassifier, GradientBoostingRegressor
from boostcore._training.training_data import TrainingData
from boostcore._training.validation.cv_splitter import plan_cv_folds
from boostcore._training.validation.holdout import split_holdout
from boostcore._training.validation.kfold import build_folds
from boostcore._training.validation.nearest_rows import N_SEARCH_COLUMNS, find_nearest_rows
from boostcore._training.validation.row_units import RowUnits, find_row_units


def make_data(X, y):
    targets = y if y.dtype.kind == "f" else y.astype(np.uint16)
    return TrainingData(
        X=Dataset(X)._to_binned_matrix(),
        targets=targets,
        input_row_indices=np.arange(len(y), dtype=np.int32),
        n_input_rows=len(y),
    )


def make_subject_data(n_subjects, n_visits, noise_scale=0.05, n_noise_columns=0, seed=0):
    """Return consecutive, similar rows for each subject, whose label is mostly noise."""
    rng = np.random.default_rng(seed)
    subjects = rng.normal(size=(n_subjects, 6))
    labels = 0.7 * subjects[:, 0] + rng.logistic(size=n_subjects) > 0
    X = subjects.repeat(n_visits, axis=0)
    X += rng.normal(size=X.shape) * noise_scale
    return np.c_[X, rng.normal(size=(len(X), n_noise_columns))], labels.repeat(n_visits)


def make_window_data(n_rows, seed=0):
    """Return past changes of a random walk, and its change over the next 30 steps."""
    walk = pd.Series(np.random.default_rng(seed).normal(size=n_rows + 350).cumsum())
    X = np.column_stack([walk - walk.shift(lag) for lag in (10, 40, 80, 160, 320)])
    return X[320:-30], (walk.shift(-30) - walk).to_numpy()[320:-30]


def make_panel_data():
    """Return 10 time series, interleaved by date."""
    X, y = zip(*(make_window_data(1000, seed) for seed in range(10)), strict=True)
    return np.stack(X, axis=1).reshape(-1, 5), np.stack(y, axis=1).ravel()


def sort_rows(X, y, keys):
    order = np.argsort(keys, kind="stable")
    return X[order], y[order]


@given(st.integers(8, 80), st.integers(1, 255), st.integers(0, 2**32))
def test_nearest_rows_match_exhaustive_search(n_rows, max_value, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, max_value + 1, (n_rows, N_SEARCH_COLUMNS), np.uint8)
    rows, gaps = np.arange(n_rows), np.unique(rng.integers(0, n_rows // 2 - 1, 3))
    nearest_rows = find_nearest_rows(values, rng.integers(0, 2**32, n_rows, np.uint32), rows, gaps)
    distances = abs(values[:, None].astype(int) - values).sum(axis=2)
    for gap, actual in zip(gaps, nearest_rows.T, strict=True):
        assert (abs(actual - rows) > gap).all()
        expected = np.where(abs(rows[:, None] - rows) > gap, distances, 10**6).min(axis=1)
        np.testing.assert_array_equal(distances[rows, actual], expected)


DEPENDENT_TABLES = {
    "subjects": (lambda: make_subject_data(300, 8), 4, 16),
    "few subjects": (lambda: make_subject_data(30, 5), 3, 12),
    "twelve subjects": (lambda: make_subject_data(12, 250), 150, 375),
    "many subjects": (lambda: make_subject_data(4000, 5), 2, 16),
    "many visits": (lambda: make_subject_data(150, 200), 100, 400),
    "noisy visits": (lambda: make_subject_data(300, 8, noise_scale=0.5), 4, 16),
    "noise columns": (lambda: make_subject_data(300, 8, n_noise_columns=60), 4, 16),
    "sorted by class": (lambda: sort_rows(*(data := make_subject_data(300, 8)), data[1]), 4, 64),
    "windows": (lambda: make_window_data(2500), 16, 128),
    "panel": (make_panel_data, 100, 700),
}


@pytest.mark.parametrize("name", DEPENDENT_TABLES)
def test_serial_dependence_is_detected_until_shuffled(name):
    make_table, min_gap, max_gap = DEPENDENT_TABLES[name]
    X, y = make_table()
    units = find_row_units(make_data(X, y))
    assert units.kind == "blocks"
    assert min_gap <= units.gap <= max_gap
    order = np.random.default_rng(0).permutation(len(y))
    assert find_row_units(make_data(X[order], y[order])).kind != "blocks"


def test_serial_dependence_is_equal_for_sparse_and_dense_input():
    X, y = make_subject_data(300, 8, n_noise_columns=3)
    X[abs(X) < 1.9] = 0
    X[:, -1] = np.random.default_rng(0).random(len(y))
    dense, stored = (find_row_units(make_data(table, y)) for table in (X, sparse.csr_array(X)))
    assert (stored.kind, stored.gap) == (dense.kind, dense.gap)


@pytest.mark.parametrize("n_rows", [100, 1000, 6000])
@pytest.mark.parametrize("noise_scale", [0, 1])
@pytest.mark.parametrize("sort_key", ["target", "feature"])
def test_sorting_is_not_serial_dependence(n_rows, noise_scale, sort_key):
    X, y = make_regression(n_rows, noise_scale=noise_scale)
    sorted_table = sort_rows(X, y, y if sort_key == "target" else X[:, 0])
    assert find_row_units(make_data(*sorted_table)).kind != "blocks"


@pytest.mark.parametrize("n_rows", [100, 1000, 10_000])
def test_order_along_curve_is_not_serial_dependence(n_rows):
    X, y = make_moons(n_rows, shuffle=False, noise=0.2, random_state=0)
    assert find_row_units(make_data(X, y)).kind != "blocks"


def test_oscillating_function_of_sorted_feature_is_learned():
    x = np.linspace(0, 40, 200)[:, None]
    assert GradientBoostingRegressor().fit(x, np.sin(x[:, 0])).score(x, np.sin(x[:, 0])) > 0.9


@pytest.mark.parametrize("n_folds", [2, 5])
def test_block_folds_test_every_row_once_and_omit_dependent_rows(n_folds):
    data = make_data(*make_window_data(2500))
    gap = find_row_units(data).gap
    folds, _ = plan_cv_folds(n_folds, data, stratify=False, seed=0)
    np.testing.assert_array_equal(np.sort(np.concatenate([f.test for f in folds])), range(2500))
    for train, test in folds:
        distances = abs(np.arange(2500)[:, None] - test).min(axis=1)
        np.testing.assert_array_equal(train, np.flatnonzero(distances > gap))


@pytest.mark.parametrize("seed", [0, None])
def test_holdout_omits_dependent_rows(seed):
    data = make_data(*make_window_data(2500))
    units = find_row_units(data)
    train, validation = split_holdout(data, units, 0.1, seed, stratify=False)
    assert len(validation.targets) == 250
    distances = abs(train.input_row_indices[:, None] - validation.input_row_indices)
    assert distances.min() == units.gap + 1


@pytest.mark.parametrize("validation_fraction", ["auto", 0.2])
def test_reported_loss_holds_for_new_subjects(validation_fraction):
    X, y = make_subject_data(900, 8)
    model = GradientBoostingClassifier(validation_fraction=validation_fraction)
    test_loss = log_loss(y[2400:], model.fit(X[:2400], y[:2400]).predict_proba(X[2400:]))
    assert test_loss < 0.7
    assert model.history_["validation_loss"].min() == pytest.approx(test_loss, abs=0.06)
    assert "contiguous blocks" in model.validation_plan_


def test_reported_loss_holds_for_later_time_steps():
    X, changes = make_window_data(5600)
    y = changes > 0
    model = GradientBoostingClassifier().fit(X[:2500], y[:2500])
    assert log_loss(y[2500:], model.predict_proba(X[2500:])) < 0.76
    assert model.history_["validation_loss"].min() > 0.62


def test_random_validation_split_ignores_row_order():
    model = GradientBoostingClassifier(validation_split="random", learning_rate=0.5)
    model.fit(*make_subject_data(100, 8))
    assert model.validation_plan_ == "6-fold cross-validation on random rows"
    assert model.history_["validation_loss"].min() < 0.3


def test_target_encoding_does_not_leak_between_visits():
    X, y = make_subject_data(900, 8)
    frame = pd.DataFrame(X).assign(subject=np.arange(900).repeat(8).astype(str))
    model = GradientBoostingClassifier().fit(frame[:2400], y[:2400])
    assert log_loss(y[2400:], model.predict_proba(frame[2400:])) < 0.7


def test_cross_validate_and_stack_do_not_leak_between_visits():
    X, y = make_subject_data(300, 8)
    result = boostcore.cross_validate(GradientBoostingClassifier(), X, y)
    assert result.mean_scores["validation_loss"].min() > 0.6
    stack = boostcore.StackingClassifier([("neighbor", KNeighborsClassifier(1))]).fit(X, y)
    assert stack.predict_proba(X).max() < 0.7
    assert result.validation_plan == stack.validation_plan_
    assert "5-fold cross-validation on contiguous blocks" in stack.validation_plan_


@pytest.mark.parametrize("sort_key", ["target", "feature"])
def test_cross_validate_and_stack_do_not_depend_on_sorting(sort_key):
    (X, y), test_table = make_regression(800, noise_scale=1), make_regression(2000, 1, 1)
    estimator = GradientBoostingRegressor(preset="plain", max_leaf_nodes=4)
    losses, scores = [], []
    for table in ((X, y), sort_rows(X, y, y if sort_key == "target" else X[:, 0])):
        result = boostcore.cross_validate(estimator, *table)
        losses.append(result.mean_scores["validation_loss"].min())
        stack = boostcore.StackingRegressor([("boosting", estimator)]).fit(*table)
        scores.append(stack.score(*test_table))
    assert losses[1] == pytest.approx(losses[0], rel=0.1)
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


def test_shuffled_rows_get_the_folds_of_scikit_learn():
    X, y = make_regression(500)
    folds, _ = plan_cv_folds(5, make_data(X, y), stratify=False, seed=0)
    np.testing.assert_equal([tuple(fold) for fold in folds], list(KFold(5).split(X)))


RNG = np.random.default_rng(0)
PRODUCTS, PRODUCT_TARGETS = RNG.random((2000, 4)), RNG.normal(size=2000)
RECURRING_ROWS = {
    "200 products": RNG.integers(0, 200, 5000),
    "1000 products": RNG.integers(0, 1000, 6000),
    "sorted by product": np.sort(RNG.integers(0, 200, 10_000)),
    "Zipf": (RNG.zipf(1.3, 5000) - 1) % 2000,
    "half unique": np.r_[200:2000, RNG.integers(0, 100, 3000)],
}
DUPLICATE_ROWS = {
    "tiled twice": np.tile(np.arange(300), 2),
    "tiled 50 times": np.tile(np.arange(300), 50),
    "repeated": np.arange(300).repeat(4),
    "repeated, then split": RNG.permutation(np.arange(300).repeat(20))[:4500],
    "resampled": RNG.integers(0, 2000, 4000),
}


@pytest.mark.parametrize("name", RECURRING_ROWS)
def test_recurring_rows_are_split_at_random(name):
    rows = RECURRING_ROWS[name]
    data = make_data(PRODUCTS[rows], PRODUCT_TARGETS[rows])
    train, validation = split_holdout(data, find_row_units(data), 0.1, 0, stratify=False)
    has_repeat = (np.bincount(rows) > 1)[rows[validation.input_row_indices]]
    assert np.isin(validation.targets[has_repeat], train.targets).mean() > 0.95


@pytest.mark.parametrize("name", DUPLICATE_ROWS)
def test_duplicate_rows_stay_on_one_side(name):
    rows = DUPLICATE_ROWS[name]
    data = make_data(PRODUCTS[rows], PRODUCT_TARGETS[rows])
    train, validation = split_holdout(data, find_row_units(data), 0.1, 0, stratify=False)
    assert not np.isin(validation.targets, train.targets).any()


def test_recurring_rows_are_memorized():
    rows = RECURRING_ROWS["200 products"]
    model = GradientBoostingRegressor().fit(PRODUCTS[rows], PRODUCT_TARGETS[rows])
    assert model.score(PRODUCTS[:200], PRODUCT_TARGETS[:200]) > 0.99
    assert "recur" in model.validation_plan_


def test_oversampled_class_is_not_memorized():
    y = PRODUCT_TARGETS > 1.3
    extra_rows = np.random.default_rng(0).choice(np.flatnonzero(y), 1600)
    rows = np.r_[np.arange(2000), extra_rows]
    model = GradientBoostingClassifier().fit(PRODUCTS[rows], y[rows])
    assert model.history_["validation_loss"].min() > 0.65


@pytest.mark.parametrize("holdout", [None, 0.4])
@pytest.mark.parametrize("container", ["texts", "text series", "dicts"])
def test_stack_keeps_duplicate_objects_together(container, holdout):
    rng = np.random.default_rng(0)
    if container == "dicts":
        items = [{"a": rng.random(), "b": rng.random()} for _ in range(400)]
    else:
        items = [" ".join(f"w{word}" for word in rng.integers(0, 500, 8)) for _ in range(400)]
    rows, y = rng.permutation(np.arange(300).repeat(3)), rng.integers(0, 2, 300)
    vectorizer = DictVectorizer(sparse=False) if container == "dicts" else CountVectorizer()
    estimators = [("neighbor", make_pipeline(vectorizer, KNeighborsClassifier(1)))]
    X = [items[row] for row in rows]
    stack = boostcore.StackingClassifier(estimators, holdout=holdout, n_jobs=1)
    stack.fit(pd.Series(X) if container == "text series" else X, y[rows])
    assert stack.predict_proba(items[300:]).max() < 0.7


def test_validation_plan_describes_each_plan():
    X, y = make_regression(300)
    plain = {"preset": "plain", "n_estimators": 2}
    actual = [
        estimator.fit(X, y, **arguments).validation_plan_
        for estimator, arguments in [
            (GradientBoostingRegressor(**plain), {}),
            (GradientBoostingRegressor(**plain), {"X_val": X, "y_val": y}),
            (GradientBoostingRegressor(validation_split="last"), {}),
            (GradientBoostingRegressor(), {"groups": np.arange(300) // 5}),
            (boostcore.AdaBoostRegressor(early_stopping=True), {}),
        ]
    ]
    assert actual == [
        "no validation",
        "validation on X_val",
        "10% holdout of the last rows; then a refit on all rows",
        "6-fold cross-validation on random groups",
        "10% holdout of random rows",
    ]


def test_gap_does_not_remove_a_class_from_training():
    units = RowUnits(kind="blocks", keys=np.arange(600), gap=10, key_limit=600)
    fold_indices = units.compute_unit_ids(3) % 3
    boundary = np.flatnonzero(np.diff(fold_indices))[0]
    class_indices = (abs(units.keys - boundary) < 4).astype(np.intp)
    for fold in build_folds(units, fold_indices, class_indices, 3):
        assert class_indices[fold.train].any()
        assert not np.isin(fold.test, fold.train).any()


@pytest.mark.parametrize("seed", range(6))
def test_block_holdout_has_rare_class_on_both_sides(seed):
    X, _ = make_subject_data(300, 8)
    data = make_data(X, (np.arange(300) % 60 == 30).repeat(8))
    units = find_row_units(data)
    assert units.kind == "blocks"
    assert all(side.targets.any() for side in split_holdout(data, units, 0.1, seed, stratify=True))


def test_default_fit_accepts_one_row_per_class():
    X = np.random.default_rng(0).normal(size=(50, 2))
    classifier = GradientBoostingClassifier(max_leaf_nodes=2).fit(X, np.arange(50))
    assert not classifier.params_["early_stopping"]


def test_more_folds_than_distinct_rows_raises():
    X = np.tile(np.random.default_rng(0).normal(size=(50, 5)), (2, 1))
    with pytest.raises(ValueError, match="cv=60 requires more independent rows"):
        boostcore.cross_validate(GradientBoostingRegressor(n_estimators=2), X, X[:, 0], cv=60)
