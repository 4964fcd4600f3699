"""Dataset.from_batches, Dataset.from_files, and the Dataset file format."""

import json
import sys
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import (
    assert_same_data,
    discretize_target,
    make_mixed_features,
    make_regression,
    make_sparse_features,
    serialize_model,
)
from hypothesis import given
from hypothesis import strategies as st
from peak_memory import measure_peak_bytes
from scipy import sparse
from sklearn.model_selection import cross_val_score

from boostcore import (
    Dataset,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    load,
)
from boostcore._data.binning import streaming

FIXTURES = Path(__file__).with_name("fixtures")


def make_batch_source(boundaries, *arrays):
    spans = list(pairwise([0, *boundaries, arrays[0].shape[0]]))
    return lambda: (tuple(array[start:stop] for array in arrays) for start, stop in spans)


def make_late_type_data(n_rows=600):
    """Return a sorted DataFrame and y. Some value types occur only in the last 20 rows."""
    rng, is_late = np.random.default_rng(0), np.arange(n_rows) >= n_rows - 20
    X = pd.DataFrame(
        {
            "ascending": np.sort(rng.normal(size=n_rows)),
            "city": np.where(is_late, "Zug", rng.choice(["Bern", "Aarau"], n_rows)),
            "late": pd.Series(rng.choice(["x", "y"], n_rows)).where(is_late),
            "mostly_missing": np.where(is_late, rng.random(n_rows), np.nan),
            "id": np.where(is_late, 2**60 + np.arange(n_rows), 2**60 + 1024 * np.arange(n_rows)),
            "nullable": pd.array(np.where(is_late, None, rng.integers(0, 9, n_rows)), "Int64"),
            "when": pd.to_datetime(1_700_000_000 * 10**9 + np.arange(n_rows) * 10**8 + 7 * is_late),
            "size": pd.Categorical(rng.choice(["S", "L"], n_rows), ["S", "M", "L"], ordered=True),
            "flag": rng.random(n_rows) < 0.3,
        }
    )
    return X, pd.Series(X["ascending"] + 3 * is_late + (X["city"] == "Bern"), name="price")


@given(st.lists(st.integers(0, 600), max_size=5).map(sorted), st.booleans(), st.booleans())
def test_batches_match_in_memory_dataset(boundaries, is_weighted, is_polars):
    X, y = make_late_type_data()
    X = pl.from_pandas(X) if is_polars else X
    weights = [np.arange(600) % 7 / 10 * (np.arange(600) < 590)] * is_weighted
    options = {"max_bins": 40, "categorical_features": ["nullable"]}
    actual = Dataset.from_batches(make_batch_source(boundaries, X, y, *weights), **options)
    assert_same_data(actual, Dataset(X, y, *weights, **options))


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_batches_match_in_memory_dataset(order):
    X, y, cat_features = make_mixed_features(60_000)
    X = np.asarray(X[np.argsort(X[:, 0])], np.float32, order=order)
    actual = Dataset.from_batches(
        make_batch_source([25_000, 25_001], X, y), categorical_features=cat_features
    )
    assert_same_data(actual, Dataset(X, y, categorical_features=cat_features))


def test_wide_input_is_binned_in_column_groups(monkeypatch):
    monkeypatch.setattr(streaming, "MIN_VALUE_HISTOGRAMS_PER_PASS", 4)
    X, y, _ = make_mixed_features(500)
    assert_same_data(Dataset.from_batches(make_batch_source([99], X, y)), Dataset(X, y))


def test_column_types_and_order_can_vary_between_batches():
    first = pd.DataFrame({"n": [1, 2], "text": [np.nan, np.nan], "kind": pd.Categorical([*"ab"])})
    second = pd.DataFrame({"kind": pd.Categorical([*"cb"]), "text": ["u", "v"], "n": [np.nan, 2.5]})
    combined = pd.concat([first.astype({"text": object}), second])
    assert_same_data(Dataset.from_batches(lambda: [first, second]), Dataset(combined))


def test_batches_support_sparse_input_and_reference():
    X, y = make_sparse_features(900, 30)
    for table in (X, sparse.csr_array(X)):
        training = Dataset.from_batches(make_batch_source([300], table[:600], y[:600]))
        assert_same_data(training, Dataset(table[:600], y[:600]))
        actual = Dataset.from_batches(
            make_batch_source([50], table[600:], y[600:]), reference=training
        )
        assert_same_data(actual, Dataset(table[600:], y[600:], reference=training))


def test_batch_source_can_reuse_buffer():
    X, y = make_regression(400)

    def generate_reused_buffers():
        rows, targets = np.empty((100, 3)), np.empty(100)
        for start in range(0, 400, 100):
            rows[:], targets[:] = X[start : start + 100], y[start : start + 100]
            yield rows, targets

    assert_same_data(Dataset.from_batches(generate_reused_buffers), Dataset(X, y))


def test_from_batches_does_not_retain_raw_data():
    def generate_batches():
        return (np.random.default_rng(seed).random((10_000, 20)) for seed in range(40))

    peak = measure_peak_bytes(Dataset.from_batches, generate_batches)
    assert peak < 2 * 400_000 * 20


X, Y = make_regression(2000)
_RNG = np.random.default_rng(0)


def make_one_shot_source():
    source = iter([(X, Y)])
    return lambda: source


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (make_one_shot_source(), "changed between passes"),
        (lambda: [(_RNG.normal(size=(2000, 3)), Y)], "changed between passes"),
        (
            lambda: [(X[rows], Y[rows]) for rows in [_RNG.permutation(2000)]],
            "changed between passes",
        ),
        (lambda: [(X[_RNG.permutation(2000)], Y)], "changed between passes"),
        (lambda: [{"a": [f"{_RNG.random()}"] * 9}], "changed between passes"),
        (lambda: [np.r_[X, _RNG.normal(size=(99, 3))]], "changed between passes"),
        (
            lambda: [(X, pd.DataFrame(X, columns=[*names])) for names in ("abc", "acb")],
            "y has the columns",
        ),
        (iter([X]), "must be a function"),
        (lambda: [], "0 rows"),
        (lambda: [(X, Y), X], "Some batches have y"),
        (lambda: [X, X[:, :2]], "differ in their columns"),
        (lambda: [X, sparse.csr_array(X)], "Some batches are sparse"),
        (lambda: [(X, Y[1:])], "target y has shape"),
        (lambda: [(X, Y, -Y)], "negative weight"),
        (lambda: [{"a": [1.0]}, {"a": ["x"]}], "'a' contains numbers in one batch, but text"),
        (
            lambda: ({"a": [f"{i} {j}" for j in range(9999)]} for i in range(10**9)),
            "limit is 65,535",
        ),
    ],
)
def test_invalid_batches_raise(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Dataset.from_batches(source)


def test_batch_can_be_single_record():
    rows = [{"a": float(i), "b": "xy"[i % 2]} for i in range(9)]
    assert_same_data(Dataset.from_batches(lambda: rows), Dataset(rows))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_from_files_matches_dataframe(suffix, tmp_path):
    X, y = make_late_type_data()
    if suffix == "csv":
        X = X.drop(columns="size").assign(when=X["when"].dt.floor("s"))
    table = X.assign(price=y, w=np.arange(600) % 3, note="unused")
    paths = [tmp_path / f"k={index} [{index}]*.{suffix}" for index in range(3)]
    for path, chunk in zip(paths, (table[:300], table[:0], table[300:].iloc[:, ::-1]), strict=True):
        getattr(chunk, f"to_{suffix}")(path)
    actual = Dataset.from_files(paths, "price", weight="w", drop=["note"])
    expected = Dataset(X, y, table["w"])
    assert_same_data(actual, expected)
    first, second = (
        GradientBoostingRegressor(n_estimators=5).fit(dataset) for dataset in (actual, expected)
    )
    assert serialize_model(first) == serialize_model(second)
    reloaded = Dataset.from_files(paths[::2], "price", weight="w", reference=actual)
    assert_same_data(reloaded, expected)


def generate_datasets():
    X, y = make_late_type_data()
    yield Dataset(X, y, np.arange(600) % 4, max_bins=500)[::-2]
    yield Dataset(X, np.array(["no", "yes"], object)[discretize_target(y.to_numpy(), 2)])
    X, y = make_sparse_features(2000, 40)
    yield Dataset(sparse.csr_array(X), np.column_stack([y, -y]))
    yield Dataset(X)


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("data", list(generate_datasets()), ids=repr)
def test_dataset_round_trips_through_file(data, mmap, tmp_path):
    data.save(tmp_path / "data")
    loaded = Dataset.load(tmp_path / "data", mmap=mmap)
    assert_same_data(loaded, data)
    y = np.arange(len(data)) % 2
    first, second = (
        GradientBoostingClassifier(n_estimators=2).fit(dataset, y) for dataset in (loaded, data)
    )
    assert serialize_model(first) == serialize_model(second)


def test_memory_mapped_dataset_is_not_copied_and_survives_file_replacement(tmp_path):
    X, y, _ = make_mixed_features(200_000)
    Dataset(X, y).save(tmp_path / "data")
    peak = measure_peak_bytes(Dataset.load, tmp_path / "data")
    loaded = Dataset.load(tmp_path / "data")
    assert peak < 200_000
    scores = cross_val_score(GradientBoostingRegressor(n_estimators=30), loaded, y, cv=2, n_jobs=2)
    assert scores.min() > 0.8
    # Windows cannot replace a memory-mapped file.
    if sys.platform != "win32":
        loaded[:5].save(tmp_path / "data")
    assert_same_data(loaded, Dataset(X, y))


def test_version_1_dataset_file_loads():
    X, y = make_late_type_data(40)
    assert_same_data(
        Dataset.load(FIXTURES / "dataset-1.boostcore"), Dataset(X[["city", "id"]], y > 0)
    )


def rewrite_archive(source, target, change):
    with zipfile.ZipFile(source) as source_archive, zipfile.ZipFile(target, "w") as target_archive:
        for name in source_archive.namelist():
            target_archive.writestr(name, change(name, source_archive.read(name)))
    return target


@pytest.fixture(scope="module")
def dataset_path(tmp_path_factory):
    X, y = make_sparse_features(300, 12)
    path = tmp_path_factory.mktemp("saved") / "data"
    Dataset(sparse.csr_array(X), y, np.ones(300), max_bins=20).save(path)
    return path


@pytest.mark.parametrize("mmap", [True, False])
def test_invalid_dataset_file_raises(dataset_path, tmp_path, mmap):
    def assert_load_raises(path, message):
        with pytest.raises(ValueError, match=message):
            Dataset.load(path, mmap=mmap)

    def increment_version(name, data):
        return json.dumps(json.loads(data) | {"version": 2}) if name == "dataset.json" else data

    data, path = dataset_path.read_bytes(), tmp_path / "bad"
    for content in (b"", data[:-30], data.replace(np.ones(9).tobytes(), bytes(72), 1)):
        path.write_bytes(content)
        assert_load_raises(path, "corrupt, truncated or not a boostcore dataset")
    assert_load_raises(
        rewrite_archive(dataset_path, path, increment_version), "format version 2, which is newer"
    )
    assert_load_raises(
        rewrite_archive(
            dataset_path, path, lambda name, data: b"c" * 300 if "bins/" in name else data
        ),
        "bins are invalid",
    )
    zero_default_bins = rewrite_archive(
        dataset_path, path, lambda name, data: bytes(len(data)) if "common" in name else data
    )
    assert_load_raises(zero_default_bins, "default bin is not the bin of zero")
    with pytest.raises(ValueError, match="not a boostcore model"):
        load(dataset_path)


@given(st.data())
def test_corrupt_dataset_file_raises_or_trains(dataset_path, data):
    with zipfile.ZipFile(dataset_path) as archive:
        selected_name = data.draw(st.sampled_from(archive.namelist()))

    def corrupt_entry(name, content):
        if name != selected_name or not content:
            return content
        offset = data.draw(st.integers(0, len(content) - 1))
        size = data.draw(st.integers(0, 8))
        replacement = data.draw(st.binary(min_size=size, max_size=size) | st.binary(max_size=8))
        return content[:offset] + replacement + content[offset + size :]

    path = rewrite_archive(dataset_path, dataset_path.with_name("changed"), corrupt_entry)
    try:
        loaded = Dataset.load(path, mmap=data.draw(st.booleans()))
    except ValueError:
        return
    model = GradientBoostingRegressor(n_estimators=2, min_samples_leaf=1)
    model.fit(loaded, np.arange(len(loaded)), np.ones(len(loaded)))
    assert np.isfinite(model.predict(loaded)).all()


def test_submicrosecond_times_are_exact_or_raise(tmp_path):
    def read_time_column(*values):
        lines = [f"{value},{index}\n" for index, value in enumerate(values)]
        (tmp_path / "a.csv").write_text("t,y\n" + "".join(lines))
        return Dataset.from_files([tmp_path / "a.csv"], "y")

    seconds = ["00Z", "00.000000001Z", "00.0000001Z", "00.000000999Z", "00.000001Z"]
    data = read_time_column(
        *(f"2020-01-01T00:00:{second}" for second in seconds), "2020-01-01 02:00:00.000001001+02:00"
    )
    timestamps = np.datetime64("2020-01-01", "ns") + np.array(
        [0, 1, 100, 999, 1000, 1001], "m8[ns]"
    )
    assert DecisionTreeRegressor().fit(data).predict({"t": timestamps}).tolist() == [*range(6)]
    for values in (
        ["10:00:00.0000001"],
        ["2020-01-01 10:00:00.0000000001"],
        ["9999-12-31 23:59:59.9999999"],
        ["2020-01-01"] * 20_000 + ["2020-01-01 10:00:00.0000001"],
    ):
        with pytest.raises(ValueError, match=r"'t' .* finer than a microsecond"):
            read_time_column(*values)


def test_from_files_does_not_drop_am_pm_suffix(tmp_path):
    times = ["01:05:00 PM", "02:05:00 AM", "01:05:00 AM"]
    lines = [f"{time},13/01/2020 {time},{index}\n" for index, time in enumerate(times)]
    (tmp_path / "a.csv").write_text("time,timestamp,y\n" + "".join(lines))
    # A time of day with AM or PM is read as text, and a timestamp is converted to 24 hours.
    timestamps = np.array(["2020-01-13T13:05", "2020-01-13T02:05", "2020-01-13T01:05"], "M8[s]")
    for name, values, other_name in [
        ("time", times, "timestamp"),
        ("timestamp", timestamps, "time"),
    ]:
        dataset = Dataset.from_files([tmp_path / "a.csv"], "y", drop=[other_name])
        assert DecisionTreeRegressor().fit(dataset).predict({name: values}).tolist() == [0, 1, 2]
