"""Column names, dates, large integers and categories, in every supported container."""

import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from boostcore import Dataset, DecisionTreeRegressor

# Six distinct values, five times each: the source of most test columns, and the default target.
STEPS = np.tile(np.arange(6), 5)


def fit_exact_tree(X, y=STEPS, **params):
    """Fit a tree that reproduces `y` exactly, so that any misread value changes a prediction."""
    model = DecisionTreeRegressor(**params).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)
    return model


NAMES = ["", " ", "*", "^a.*$", "a,b:{c}[0]<\"'", "größe 日本", "line\nbreak", "A", "a", "column"]


@pytest.mark.parametrize(
    "make_frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict]
)
@pytest.mark.parametrize("name", NAMES)
def test_column_name_accepts_any_character(make_frame, name):
    columns = {column_name: [0] * 30 for column_name in NAMES} | {
        name: [f"s{step}" for step in STEPS]
    }
    model = fit_exact_tree(make_frame(columns))
    np.testing.assert_array_equal(model.predict(make_frame(dict(reversed(columns.items())))), STEPS)


@pytest.mark.parametrize("names", [[7, 3], [("a", 1), ("a", 2)], [True, False], [0.5, "x"]])
def test_non_string_column_names_are_matched(names):
    X = pd.DataFrame(np.c_[STEPS, -STEPS // 2], columns=names)
    model = fit_exact_tree(X)
    for reordered in (X.iloc[:, ::-1], X.set_axis(list(map(str, names)), axis=1).iloc[:, ::-1]):
        np.testing.assert_array_equal(model.predict(reordered), STEPS)


def test_records_are_matched_by_name():
    model = fit_exact_tree(pd.DataFrame({"a": 0, "b": STEPS}))
    assert model.predict(np.array([(4, 0)], [("b", "i2"), ("a", "f4")])) == [4]
    assert model.predict({"b": 2, "a": 0}) == [2]
    assert model.predict([{"b": 5, "a": 0}, {"b": 1}]).tolist() == [5, 1]


HOURS = pd.Series(pd.Timestamp("2024-03-30 22:00") + pd.to_timedelta(STEPS, "h"))
# Daylight saving time starts within this range.
ZONED_HOURS = HOURS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
TIMESTAMP_INPUTS = {
    "seconds": pd.DataFrame({"t": HOURS.dt.as_unit("s")}),
    "nanoseconds": pd.DataFrame({"t": HOURS.dt.as_unit("ns")}),
    "zoned": pd.DataFrame({"t": ZONED_HOURS}),
    "timestamps": pd.DataFrame({"t": ZONED_HOURS.astype(object)}),
    "categories": pd.DataFrame({"t": ZONED_HOURS.astype("category")}),
    "periods": pd.DataFrame({"t": HOURS.dt.to_period("h")}),
    "pandas on arrow": pa.table({"t": ZONED_HOURS}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame({"t": ZONED_HOURS.dt.tz_convert("Asia/Tokyo").dt.as_unit("ms")}),
    "arrow": pa.table({"t": ZONED_HOURS}),
    "numpy": HOURS.to_numpy().astype(">M8[h]")[:, None],
    "lists": [[timestamp.to_pydatetime()] for timestamp in ZONED_HOURS],
}
DURATION_INPUTS = {
    "pandas": pd.DataFrame({"t": pd.to_timedelta(STEPS, "min")}),
    "numpy": STEPS.astype("m8[m]")[:, None],
    "polars": pl.DataFrame({"t": [dt.timedelta(minutes=int(step)) for step in STEPS]}),
    "polars times": pl.DataFrame({"t": [dt.time(0, step) for step in STEPS]}),
    "arrow times": pa.table({"t": pa.array(STEPS.astype("i4") * 60, pa.time32("s"))}),
    "zoned times": [
        [dt.time(2, minute, tzinfo=dt.timezone(dt.timedelta(hours=2)))] for minute in STEPS
    ],
}
DAYS = [dt.date(1500, 1, 1 + step) for step in STEPS]
DATE_INPUTS = {
    "objects": pd.DataFrame({"t": DAYS}),
    "polars": pl.DataFrame({"t": DAYS}),
    "arrow": pa.table({"t": DAYS}),
    "numpy": np.array(DAYS, "M8[ms]")[:, None],
}


@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize(
    "variants",
    [TIMESTAMP_INPUTS, DURATION_INPUTS, DATE_INPUTS],
    ids=["timestamps", "durations", "dates"],
)
def test_temporal_values_are_independent_of_unit_and_time_zone(variants, categorical):
    for training_data in variants.values():
        model = fit_exact_tree(training_data, categorical_features=categorical)
        for name, X in variants.items():
            np.testing.assert_array_equal(model.predict(X), STEPS, err_msg=name)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_nanoseconds_remain_distinct_and_nat_is_missing(make_frame):
    timestamps = np.datetime64("2025-06-01", "ns") + STEPS.astype("m8[ns]")
    timestamps[STEPS == 3] = np.datetime64("NaT", "ns")
    assert fit_exact_tree(make_frame({"t": timestamps})).predict({"t": None}) == [3]


@pytest.mark.parametrize("value", [1e9, "2024-03-31", dt.timedelta(1)], ids=repr)
def test_date_column_rejects_other_types(value):
    with pytest.raises(TypeError, match="'t' contained dates"):
        fit_exact_tree(TIMESTAMP_INPUTS["zoned"]).predict({"t": value})
    with pytest.raises(TypeError, match=r"'t' contained .* but now contains dates"):
        DecisionTreeRegressor().fit({"t": [value, None]}, [0, 1]).predict(TIMESTAMP_INPUTS["zoned"])


@pytest.mark.parametrize("start", [2**53, 2**63 - 6, -(2**63), 2**64 - 6, 10**30])
def test_large_integers_remain_distinct(start):
    values = [start + int(step) for step in STEPS]
    model = fit_exact_tree([[value] for value in values])
    if start < 2**64:
        for dtype in ("<", ">"):
            X = np.array(values, dtype + ("u8" if start > 2**63 else "i8"))[:, None]
            np.testing.assert_array_equal(model.predict(X), STEPS)
            fit_exact_tree(X)
        fit_exact_tree(pd.DataFrame({"id": pd.array([None, 0, *values])}), np.r_[9, 8, STEPS])
    assert model.predict([[start - abs(start) / 2], [start + abs(start) / 2]]).tolist() == [0, 5]


def test_adjacent_floats_remain_distinct():
    fit_exact_tree((np.float64(1e300).view("i8") + STEPS).view("f8")[:, None])


class StrLabel(enum.StrEnum):
    RED, GREEN, BLUE = "red", "green", "blue"


@pytest.mark.parametrize(
    "variants",
    [
        [[1, 2, 3], [1.0, 2.0, 3.0], np.array([1, 2, 3], "u1"), list(map(Decimal, "123"))],
        [[0.1, 0.2, 0.3], np.array([0.1, 0.2, 0.3], "f4")],
        [["red", "green", "blue"], list(StrLabel), [b"red", b"green", b"blue"]],
        [["é", "e", ""], np.array(["é".encode(), b"e", b""]), np.array(["é", "e", ""], "T")],
    ],
    ids=["integers", "fractions", "strings", "accents"],
)
def test_categories_are_matched_by_value_across_types(variants):
    tables = [{"c": values} for values in variants]
    tables += [pd.DataFrame({"c": pd.Categorical(list(values))}) for values in variants]
    for training_data in tables:
        model = fit_exact_tree(training_data, [5, 1, 3], categorical_features=["c"])
        assert all(model.predict(X).tolist() == [5, 1, 3] for X in tables)


def test_intervals_are_ordered_categories():
    X = pd.DataFrame({"band": pd.cut(STEPS * 4, 6)})
    assert fit_exact_tree(X, max_depth=3).predict(X.astype(str)).tolist() == STEPS.tolist()


def test_all_missing_column_accepts_any_dtype():
    model = fit_exact_tree(pd.DataFrame({"size": np.where(STEPS == 2, np.nan, STEPS)}))
    for empty in (pd.Categorical([None], ["a"]), pd.to_datetime([None]), pd.array([None], "str")):
        assert model.predict(pd.DataFrame({"size": empty})) == [2]


def test_dataset_converts_columns_like_estimator():
    training_data = Dataset(TIMESTAMP_INPUTS["zoned"], STEPS)
    model = DecisionTreeRegressor().fit(training_data)
    test_data = Dataset(TIMESTAMP_INPUTS["polars"], reference=training_data)
    np.testing.assert_array_equal(model.predict(test_data), STEPS)


def test_labeled_rows_are_matched_by_name():
    X = pd.DataFrame({"a": 0, "b": STEPS})
    reordered = X[["b", "a"]]
    for rows in ([reordered.iloc[4]], list(reordered[4:5].itertuples())):
        assert fit_exact_tree(X).predict(rows) == [4]


def test_large_integers_remain_distinct_in_other_containers():
    values = [2**60 + int(step) for step in STEPS]
    fit_exact_tree(pa.table({"id": pa.array(list(map(Decimal, values)), pa.decimal128(38))}))
    fit_exact_tree({"id": pd.Series([None, *values], dtype="Int64")}, np.r_[9, STEPS])
    fit_exact_tree(np.array([0] * 500 + values)[:, None], np.r_[[9] * 500, STEPS])


@pytest.mark.parametrize("values", [pd.cut(STEPS, 6), HOURS.dt.to_period("h")])
def test_periods_and_intervals_match_across_containers(values):
    X = pd.DataFrame({"t": values})
    for X_variant in (X.astype("category"), X.astype(object), X.to_dict("records")):
        np.testing.assert_array_equal(fit_exact_tree(X).predict(X_variant), STEPS)


def test_small_integers_remain_distinct_among_large_ones():
    X = np.r_[STEPS % 3 - 1, 17 * 10**17 + np.arange(1000)][:, None]
    fit_exact_tree(X, np.r_[STEPS % 3, np.zeros(1000)])


@pytest.mark.parametrize("start", [0, 2**60])
def test_integers_that_collide_in_float64_raise(start):
    X = {"id": np.where(STEPS < 3, start, 2**62) + STEPS}
    with pytest.raises(ValueError, match=r"'id' contains integers .* too far apart"):
        fit_exact_tree(X)
    fit_exact_tree(X, categorical_features=["id"])
