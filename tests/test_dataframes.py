"""Data frame libraries and categorical features."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import assert_same_model

from boostcore import GradientBoostingClassifier, GradientBoostingRegressor

PRICES = {"oak": 5.0, "ash": -2.0, "elm": 9.0, "fir": 0.0, "yew": -7.0, "box": 3.0, None: 15.0}


def make_mixed_type_data(n_rows=1400):
    rng = np.random.default_rng(0)
    wood = [list(PRICES)[i] for i in rng.integers(0, len(PRICES), n_rows)]
    knots = [None if count == 0 else int(count) for count in rng.integers(0, 5, n_rows)]
    dry = [[None, False, True][i] for i in rng.integers(0, 3, n_rows)]
    columns = {"length": rng.random(n_rows).tolist(), "wood": wood, "knots": knots, "dry": dry}
    y = [PRICES[w] + (k or 9) + (d is None) for w, k, d in zip(wood, knots, dry, strict=True)]
    return columns, np.array(y) + columns["length"]


def make_dictionary_table(columns):
    table = pa.table(columns | {"wood": pa.array(columns["wood"]).dictionary_encode()})
    return pa.concat_tables([table[:500], table[500:]])


CONTAINERS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype({"wood": "category"}),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars categories": lambda columns: pl.DataFrame(
        columns, schema_overrides={"wood": pl.Categorical}
    ),
    "arrow": pa.table,
    "arrow dictionary": make_dictionary_table,
    "lists": lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
}


@pytest.fixture(scope="module")
def fitted_regressor():
    columns, y = make_mixed_type_data()
    return GradientBoostingRegressor().fit(pd.DataFrame(columns), y)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_same_model(fitted_regressor, container):
    columns, y = make_mixed_type_data()
    X = CONTAINERS[container](columns)
    assert_same_model(GradientBoostingRegressor().fit(X, y), fitted_regressor)
    np.testing.assert_array_equal(
        fitted_regressor.predict(X), fitted_regressor.predict(pd.DataFrame(columns))
    )
    assert fitted_regressor.score(X, y) > 0.999


def test_columns_are_matched_by_name(fitted_regressor):
    X = pd.DataFrame(make_mixed_type_data()[0])
    assert fitted_regressor.feature_names_in_.tolist() == ["length", "wood", "knots", "dry"]
    shuffled = X[["dry", "knots", "length", "wood"]].assign(note="unused")
    np.testing.assert_array_equal(fitted_regressor.predict(shuffled), fitted_regressor.predict(X))
    with pytest.raises(ValueError, match=r"lacks 1 training column.*knots"):
        fitted_regressor.predict(X.rename(columns={"knots": "Knots"}))


def test_categories_are_matched_by_value_and_unseen_are_missing(fitted_regressor):
    wood = pd.Categorical(["yew", "teak", None, "elm"], categories=["teak", "yew", "elm"])
    predicted = fitted_regressor.predict(
        pd.DataFrame({"length": 0.5, "wood": wood, "knots": 1, "dry": True})
    )
    np.testing.assert_allclose(predicted - 1.5, [-7, 15, 15, 9], atol=0.3)
    assert predicted[1] == predicted[2]


@pytest.mark.parametrize("change", [{"wood": 3}, {"length": "long"}])
def test_changed_column_type_raises(fitted_regressor, change):
    with pytest.raises(TypeError, match=f"Column '{next(iter(change))}' contained"):
        fitted_regressor.predict(pd.DataFrame(make_mixed_type_data()[0]).assign(**change))


def test_single_split_selects_category_set():
    codes = np.tile(np.arange(20), 100)
    y = codes % 3 == 0
    stump_params = {"n_estimators": 1, "max_leaf_nodes": 2, "learning_rate": 1}
    for categorical_features in (["category"], [0], [True]):
        X = pd.DataFrame({"category": codes * -1000})
        model = GradientBoostingRegressor(
            categorical_features=categorical_features, **stump_params
        ).fit(X, y)
        assert model.score(X, y) > 0.999


def test_model_learns_thousands_of_categories():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.tile(np.arange(3000), 25))
    X = pd.DataFrame({"shop": pd.Categorical(codes)})
    y = rng.normal(size=3000)[codes]
    assert GradientBoostingRegressor(learning_rate=0.3).fit(X, y).score(X, y) > 0.95


def test_uninformative_categories_are_not_overfitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ticket": pd.Categorical(rng.integers(0, 4000, 8000))})
    y = rng.normal(size=8000)
    assert GradientBoostingRegressor().fit(X, y).score(X, y) < 0.02


def test_categories_are_learned_from_few_rows():
    X = pd.DataFrame({"letter": list("abcdef") * 5})
    y = X["letter"].isin(["b", "e"])
    assert GradientBoostingClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_categories_are_split_by_order(library):
    order = ["small", "medium", "large", "huge"]
    dtype = pd.CategoricalDtype(order, ordered=True) if library == "pandas" else pl.Enum(order)
    series = (pd if library == "pandas" else pl).Series(["small", "large"] * 50, dtype=dtype)
    X = (pd if library == "pandas" else pl).DataFrame({"size": series})
    model = GradientBoostingRegressor().fit(X, [0, 1] * 50)
    predicted = model.predict(pd.DataFrame({"size": ["huge", "small"]}))
    np.testing.assert_allclose(predicted, [1, 0], atol=0.01)


def test_masked_entries_are_missing():
    X = np.ma.masked_equal(np.tile([1, 2, 3], 50)[:, None], 2)
    model = GradientBoostingRegressor().fit(X, np.tile([0, 9, 0], 50))
    np.testing.assert_allclose(model.predict([[np.nan], [2]]), [9, 0], atol=0.01)


@pytest.mark.parametrize("container", ["pandas objects", "pandas on arrow", "polars", "arrow"])
def test_large_category_ids_remain_distinct_with_missing_values(container):
    ids = [2**62, 2**62 + 1, 2**62 + 2, None] * 50
    model = GradientBoostingRegressor(categorical_features=["id"])
    model.fit(CONTAINERS[container]({"id": ids}), [0, 1, 2, 3] * 50)
    for dtype, count in [("Int64", 4), ("int64", 3)]:
        predicted = model.predict(pd.DataFrame({"id": pd.array(ids[:count], dtype)}))
        np.testing.assert_allclose(predicted, range(count), atol=0.01)


@pytest.mark.parametrize("dtype", [pa.string(), pa.string_view(), pa.null()], ids=str)
@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow], ids=["arrow", "polars"])
def test_single_row_with_missing_category_is_predicted(fitted_regressor, dtype, convert):
    row = pa.table({"length": [0.5], "wood": pa.array([None], dtype), "knots": [1], "dry": [True]})
    assert fitted_regressor.predict(convert(row))[0] == pytest.approx(16.5, abs=0.3)


def test_ascending_numeric_ordered_categories_are_numeric():
    X = pd.DataFrame({"size": pd.Categorical([1, 2, 4, 5] * 50, ordered=True)})
    model = GradientBoostingRegressor().fit(X, [1, 2, 4, 5] * 50)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"size": [0, 6]})), [1, 5], atol=0.01)


def test_polars_categorical_columns_do_not_share_categories():
    """polars stores the categories of all Categorical columns in one global mapping."""
    X = pl.DataFrame(
        {
            "wood": pl.Series(["yew", None, "ash", "oak"] * 10, dtype=pl.Categorical),
            "finish": pl.Series(["wax", "oil", None, "wax"] * 10, dtype=pl.Categorical),
            "size": pl.Series(["small", "large"] * 20, dtype=pl.Enum(["small", "large"])),
        }
    )
    features = GradientBoostingRegressor(n_estimators=1).fit(X, range(40)).model_.schema.features
    assert [(feature.categories, feature.is_categorical) for feature in features] == [
        (("ash", "oak", "yew"), True),
        (("oil", "wax"), True),
        (("small", "large"), False),
    ]
