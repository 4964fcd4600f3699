"""Files and pickles of earlier releases load, and new pickles hold no private names."""

import io
import pickle
import pickletools
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from fixtures import stored_cases
from fixtures.stored_cases import CODED_FRAME, FRAME, collect_results, fit_estimator

import boostcore
from boostcore._pickle_migration import STATE_VERSION

ARCHIVE_PATH = Path(__file__).parent / "fixtures" / "stored-1.zip"
ESTIMATOR_NAMES = list(stored_cases.make_estimators())
WARM_START_NAMES = [
    name
    for name, (estimator, _) in stored_cases.make_estimators().items()
    if getattr(estimator, "warm_start", False)
]
MODEL_NAMES = [
    "boosting_regressor",
    "forest_classifier",
    "adaboost_regressor",
    "imported",
    "initial_trees",
]
DATASET_NAMES = ["frame", "view", "sparse"]

# The fixtures contain scikit-learn estimators, which warn when another release unpickles them.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def read_fixture(name):
    with zipfile.ZipFile(ARCHIVE_PATH) as archive:
        return archive.read(name)


def unpickle_fixture(name):
    return pickle.loads(read_fixture(name))


@cache
def load_expected_results():
    return dict(np.load(io.BytesIO(read_fixture("expected.npz"))))


def assert_stored_results(case, actual_results):
    expected_results = {
        key.removeprefix(f"{case}/"): values
        for key, values in load_expected_results().items()
        if key.startswith(f"{case}/")
    }
    assert expected_results
    assert expected_results.keys() <= actual_results.keys()
    for name, expected in expected_results.items():
        if "external" in case and expected.dtype.kind == "f":
            # Other libraries' estimators use BLAS and libm, whose rounding depends on the CPU.
            np.testing.assert_allclose(actual_results[name], expected, 1e-6, 1e-9, err_msg=name)
        else:
            np.testing.assert_array_equal(actual_results[name], expected, err_msg=name)


def get_training_table(name):
    return stored_cases.make_estimators()[name][1]


def list_boostcore_globals(value):
    """Return the (module, name) of each boostcore class or function that a pickle refers to."""
    operations = pickletools.genops(pickle.dumps(value, protocol=2))
    references = {argument for opcode, argument, _ in operations if opcode.name == "GLOBAL"}
    return [tuple(name.split()) for name in references if name.startswith("boostcore")]


def round_trip_pickle(value):
    references = list_boostcore_globals(value)
    assert references
    assert [name for name in references if "._" in ".".join(name)] == []
    return pickle.loads(pickle.dumps(value))


def round_trip_skops(value):
    data = skops.io.dumps(value)
    type_names = skops.io.get_untrusted_types(data=data)
    assert [name for name in type_names if name.startswith("boostcore") and "._" in name] == []
    return skops.io.loads(data, trusted=type_names)


def round_trip_joblib(value):
    joblib.dump(value, buffer := io.BytesIO())
    buffer.seek(0)
    return joblib.load(buffer)


def keep_unchanged(value):
    return value


# Each object is tested as it was stored, and after it is serialized again in the current version.
parametrize_round_trip = pytest.mark.parametrize(
    "round_trip", [keep_unchanged, round_trip_pickle, round_trip_skops, round_trip_joblib]
)


@parametrize_round_trip
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_stored_estimator_reproduces_results(name, round_trip):
    estimator = round_trip(unpickle_fixture(f"estimators/{name}"))
    results = collect_results(estimator, get_training_table(name))
    assert_stored_results(f"estimators/{name}", results)


@parametrize_round_trip
@pytest.mark.parametrize("name", WARM_START_NAMES)
def test_stored_estimator_continues_training(name, round_trip):
    estimator, X = round_trip(unpickle_fixture(f"estimators/{name}")), get_training_table(name)
    results = collect_results(stored_cases.continue_training(estimator, X), X)
    assert_stored_results(f"continued/{name}", results)


@pytest.mark.parametrize("round_trip", [round_trip_pickle, round_trip_skops])
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_stored_unfitted_estimator_trains_and_serializes(name, round_trip):
    estimator, X = round_trip(unpickle_fixture(f"unfitted/{name}")), get_training_table(name)
    fit_estimator(estimator, X)
    np.testing.assert_equal(
        collect_results(round_trip(estimator), X), collect_results(estimator, X)
    )


@parametrize_round_trip
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stored_model_pickle_reproduces_results(name, round_trip):
    model = round_trip(unpickle_fixture(f"model_pickles/{name}"))
    X = CODED_FRAME if name == "imported" else FRAME
    assert_stored_results(f"models/{name}", collect_results(model, X))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stored_model_file_loads_and_saves_unchanged(name, tmp_path):
    stored_bytes = read_fixture(f"models/{name}")
    (tmp_path / "stored").write_bytes(stored_bytes)
    model = boostcore.load(tmp_path / "stored")
    X = CODED_FRAME if name == "imported" else FRAME
    assert_stored_results(f"models/{name}", collect_results(model, X))
    model.save(tmp_path / "saved")
    with (
        zipfile.ZipFile(tmp_path / "stored") as stored,
        zipfile.ZipFile(tmp_path / "saved") as saved,
    ):
        assert saved.namelist() == stored.namelist()
        for entry in stored.namelist():
            assert saved.read(entry) == stored.read(entry), entry


@parametrize_round_trip
@pytest.mark.parametrize("name", DATASET_NAMES)
def test_stored_dataset_trains_like_a_new_one(name, round_trip):
    dataset = round_trip(unpickle_fixture(f"datasets/{name}"))
    new_dataset = stored_cases.make_datasets()[name]
    assert (dataset.shape, dataset.max_bins) == (new_dataset.shape, new_dataset.max_bins)
    np.testing.assert_array_equal(dataset.y, new_dataset.y)
    results = {"predict_proba": stored_cases.fit_on_dataset(dataset)}
    assert_stored_results(f"datasets/{name}", results)


@parametrize_round_trip
def test_stored_cross_validation_result_reproduces_results(round_trip):
    result = round_trip(unpickle_fixture("cross_validation"))
    results = stored_cases.collect_cross_validation_results(result)
    assert_stored_results("cross_validation", results)


@parametrize_round_trip
def test_stored_estimator_keeps_its_checkpoint_callback(round_trip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator = round_trip(unpickle_fixture("estimator_with_checkpoint"))
    assert_stored_results("estimator_with_checkpoint", collect_results(estimator, FRAME))
    fit_estimator(estimator.set_params(n_estimators=10), FRAME)
    assert boostcore.load("job.checkpoint").n_rounds == 7


@pytest.mark.parametrize("name", stored_cases.make_checkpoint_estimators())
def test_stored_checkpoint_resumes_during_early_stopping(name, tmp_path):
    path = tmp_path / "checkpoint"
    path.write_bytes(read_fixture(f"checkpoints/{name}"))
    estimator = boostcore.Checkpoint(path).resume(stored_cases.make_checkpoint_estimators()[name])
    n_stored_rounds = estimator.n_estimators_
    fit_estimator(estimator, FRAME)
    assert estimator.n_estimators_ < n_stored_rounds < len(estimator.history_["train_loss"])
    assert_stored_results(f"checkpoints/{name}", collect_results(estimator, FRAME))


@pytest.mark.parametrize("name", ["cross_validation", "estimators/forest_classifier"])
def test_stored_pickle_loads_before_boostcore_is_imported(name):
    program = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    process = subprocess.run(
        [sys.executable, "-Pc", program], input=read_fixture(name), capture_output=True
    )
    expected = type(unpickle_fixture(name)).__name__
    assert process.stdout.decode().strip() == expected, process.stderr


@pytest.mark.parametrize(
    "name", ["estimators/tree_regressor", "model_pickles/imported", "datasets/frame"]
)
def test_newer_state_version_is_rejected(name):
    value = unpickle_fixture(name)
    state = value.__getstate__() | {"state_version": STATE_VERSION + 1}
    with pytest.raises(ValueError, match=f"state_version={STATE_VERSION + 1}.*Upgrade"):
        object.__new__(type(value)).__setstate__(state)
