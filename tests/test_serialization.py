"""Model files and pickles."""

import enum
import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import LABEL_ARRAYS
from fitted_models import MODEL_CASES, get_fitted_model, make_array_data, make_frame_data
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import boostcore
from boostcore import DecisionTreeClassifier, DecisionTreeRegressor, load
from boostcore._io.native import model_file

FIXTURES = Path(__file__).with_name("fixtures")


def assert_equal_models(actual, expected, X):
    assert actual.schema == expected.schema
    for name in ("base", "link", "classes", "history", "n_rounds", "target_name", "tree_weights"):
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name))
    np.testing.assert_equal(actual.trees.get_arrays(), expected.trees.get_arrays())
    np.testing.assert_array_equal(actual.predict_raw(X), expected.predict_raw(X))


@pytest.mark.parametrize("case", MODEL_CASES)
def test_model_round_trips_through_file_and_pickle(case, tmp_path):
    get_fitted_model(case).save(tmp_path / "model")
    X = make_frame_data(300, 1)[0]
    assert_equal_models(load(tmp_path / "model"), get_fitted_model(case).model_, X)
    assert (tmp_path / "model").read_bytes() in pickle.dumps(get_fitted_model(case))
    assert_equal_models(
        pickle.loads(pickle.dumps(get_fitted_model(case))).model_, get_fitted_model(case).model_, X
    )


@pytest.mark.parametrize("labels", LABEL_ARRAYS, ids=ascii)
def test_saved_labels_retain_type(labels, tmp_path):
    DecisionTreeClassifier().fit([[0], [1]], labels).save(tmp_path / "model")
    predicted = load(tmp_path / "model").predict([[0], [1]])
    assert list(map(repr, predicted)) == list(map(repr, labels))


class IntLabel(enum.IntEnum):
    LOW, HIGH = 1, 2


def test_enum_labels_can_be_pickled_but_not_saved(tmp_path):
    tree = DecisionTreeClassifier().fit([[0], [1]], np.array([*IntLabel], object))
    assert pickle.loads(pickle.dumps(tree)).predict([[1]])[0] is IntLabel.HIGH
    (tmp_path / "model").write_text("existing content")
    with pytest.raises(TypeError, match=r"cannot hold .* a IntLabel"):
        tree.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing content"]


def test_column_names_dates_and_large_integers_round_trip(tmp_path):
    steps = np.arange(27)
    X = pd.DataFrame(
        {
            ("id", 1): 2**62 + steps % 3,
            7: np.datetime64("2025", "ns") + (steps // 3 % 3).astype("m8[ns]"),
            pd.Timestamp("2020"): pd.Categorical(np.array([-np.inf, 0.1, 2])[steps // 9]),
        }
    )
    DecisionTreeRegressor().fit(X, pd.Series(steps, name="price")).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.target_name == "price"
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1]), steps)


def test_version_1_model_file_loads():
    model = load(FIXTURES / "version-1.boostcore")
    expected = json.loads((FIXTURES / "version-1.json").read_text())
    assert model.predict_proba(expected["rows"]).tolist() == expected["probabilities"]
    assert model.predict(expected["rows"]).tolist() == expected["labels"]
    assert (model.target_name, len(model.history["train_loss"])) == ("outcome", 3)


def test_boosting_continues_from_loaded_model(tmp_path):
    X, y = make_frame_data(1500)
    get_fitted_model("regression").save(tmp_path / "model")
    fits = [
        boostcore.GradientBoostingRegressor(n_estimators=3).fit(X, abs(y), init_model=initial_model)
        for initial_model in (load(tmp_path / "model"), get_fitted_model("regression"))
    ]
    np.testing.assert_array_equal(fits[0].predict(X), fits[1].predict(X))


def rewrite_archive(data, change, **options):
    """Return the ZIP archive `data` after `change(entries)`, with valid checksums."""
    with zipfile.ZipFile(io.BytesIO(data)) as source:
        entries = {name: bytearray(source.read(name)) for name in source.namelist()}
    entries["model.json"] = json.loads(entries["model.json"])
    change(entries)
    entries["model.json"], file = json.dumps(entries["model.json"]), io.BytesIO()
    with zipfile.ZipFile(file, "w", **options) as target:
        for name, content in entries.items():
            target.writestr(name, content)
    return file.getvalue()


def test_invalid_model_file_raises(tmp_path):
    data = model_file.serialize_model(get_fitted_model("binary").model_)
    flipped = bytearray(data)
    flipped[len(data) // 2] ^= 1
    for content, message in [
        (b"", "truncated"),
        (data[:-30], "truncated"),
        (flipped, "corrupt.*CRC"),
        (pickle.dumps(get_fitted_model("binary").get_params()), "not a boostcore model"),
        (rewrite_archive(data, lambda entries: entries.pop("cover")), "lacks 'cover'"),
        (
            rewrite_archive(data, lambda entries: entries["edges"].reverse()),
            "bin edges are not ascending",
        ),
        (rewrite_archive(data, len, compression=zipfile.ZIP_DEFLATED), "compressed"),
        (rewrite_archive(data, lambda entries: entries["model.json"].update(version=3)), "newer"),
    ]:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load(tmp_path / "model")


INVALID_JSON_VALUES = [
    None,
    -1,
    0,
    2**40,
    1.5,
    "x",
    "sum",
    "softmax",
    [],
    [1],
    {},
    {"0": {"levels": 1}},
    True,
]


@settings(max_examples=400)
@given(st.sampled_from(["multiclass", "median", "binary forest"]), st.integers(0, 2**32))
def test_corrupt_model_file_cannot_crash_kernels(case, seed):
    rng, X = np.random.default_rng(seed), make_array_data(70, 1)[0]

    def corrupt_entries(entries):
        name = rng.choice([*entries, "nodes", "nodes"])
        if name == "model.json":
            value = INVALID_JSON_VALUES[rng.integers(len(INVALID_JSON_VALUES))]
            entries[name][rng.choice(list(entries[name]))] = value
        elif rng.random() < 0.1:
            del entries[name][-8:]
        elif entries[name]:
            entries[name][rng.integers(len(entries[name]))] = rng.choice([0, 1, 2, 127, 255])

    data = rewrite_archive(
        model_file.serialize_model(get_fitted_model(case, make_array_data).model_), corrupt_entries
    )
    try:
        model = boostcore.Model(**model_file.deserialize_model(data))
    except ValueError:
        return
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(model.predict_raw(X)[:1], model.predict_raw(X[:1]))
        assert model.apply(X).shape == (70, len(model.trees))
        assert case == "median" or len(model.shap_values(X)) == 70


def test_save_preserves_symlink_and_permissions(tmp_path):
    (tmp_path / "model").touch(0o600)
    (tmp_path / "link").symlink_to("model")
    get_fitted_model("binary").save(tmp_path / "link")
    assert load(tmp_path / "model").n_rounds == 9
    assert sys.platform == "win32" or (tmp_path / "model").stat().st_mode & 0o777 == 0o600


def test_save_rejects_external_estimators(tmp_path):
    with pytest.raises(TypeError, match=r"saved as a model file\. Use pickle"):
        boostcore.BaggingRegressor(Ridge()).fit([[0], [1]], [0, 1]).save(tmp_path / "model")


def test_load_and_predict_import_only_numpy(tmp_path):
    get_fitted_model("multiclass", make_array_data).save(tmp_path / "model")
    script = f"""
import sys
preloaded = set(sys.modules)
import boostcore, numpy
boostcore.load({str(tmp_path / "model")!r}).predict(numpy.zeros((3, 5)))
names = {{name.partition(".")[0] for name in set(sys.modules) - preloaded}}
names -= sys.stdlib_module_names
print(*sorted(name for name in names if "cython" not in name and name[0] != "_"))
"""
    result = subprocess.run([sys.executable, "-Pc", script], capture_output=True, text=True)
    assert result.stdout.split() == ["boostcore", "numpy"], result.stderr


def test_base_estimator_with_repeated_features_can_be_pickled():
    X, y = make_array_data(200)
    bagging = boostcore.BaggingRegressor(n_estimators=1, bootstrap_features=True).fit(X, y)
    base_estimator = pickle.loads(pickle.dumps(bagging[0]))
    np.testing.assert_array_equal(
        base_estimator.predict(X[:, bagging.estimators_features_[0]]), bagging.predict(X)
    )
