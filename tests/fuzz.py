"""Fuzz the file readers: python tests/fuzz.py [N_CASES] [SEED]. Requires Linux.

Each randomly corrupted file must either load and be usable, or raise ValueError. It must do so
within TIMEOUT_SECONDS and MEMORY_LIMIT_BYTES, and without crashing the process.
"""

import faulthandler
import io
import json
import os
import re
import resource
import sys
import tempfile
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from datasets import discretize_target, make_sparse_features
from derived_models import fit_model_pair
from fitted_models import MODEL_CASES, get_fitted_model, make_array_data, make_frame_data
from scipy import sparse

import boostcore
from boostcore import Dataset

TIMEOUT_SECONDS, MEMORY_LIMIT_BYTES = 10, 2**30
BOUNDARY_NUMBERS = [
    0,
    1,
    -1,
    2,
    255,
    256,
    65_535,
    65_536,
    2**24,
    2**31 - 1,
    -(2**31),
    2**53,
    10**30,
    1e308,
]
JSON_VALUES = [
    *BOUNDARY_NUMBERS,
    0.5,
    None,
    True,
    "",
    "x",
    "1",
    "16000000",
    [],
    {},
    [0],
    {"tuple": []},
    {"float": "nan"},
]


def choose_item(rng, items):
    return items[rng.integers(len(items))]


def corrupt_bytes(data, rng):
    offset, width = rng.integers(len(data) + 1), choose_item(rng, [1, 2, 4, 8])
    replacement = (int(choose_item(rng, BOUNDARY_NUMBERS)) % 256**width).to_bytes(
        width, choose_item(rng, ["little", "big"])
    )
    start, stop = offset - offset % width, offset + choose_item(rng, [width, 100, len(data)])
    overwritten = data[:start] + replacement + data[start + width :]
    return choose_item(
        rng,
        [
            overwritten,
            overwritten,
            overwritten,
            data[:offset] + data[stop:],
            data[:stop] + data[offset:],
        ],
    )


def corrupt_text(data, rng):
    start, stop = choose_item(rng, [match.span() for match in re.finditer(rb"[^ =:\n]+", data)])
    return (
        data[:start]
        + str(choose_item(rng, [*BOUNDARY_NUMBERS, "nan", "inf", ""])).encode()
        + data[stop:]
    )


def corrupt_json(data, rng):
    node = document = json.loads(data)
    while node:
        key = choose_item(rng, list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9:
            node = node[key]
        elif rng.random() < 0.1:
            del node[key]
            break
        else:
            node[key] = choose_item(rng, JSON_VALUES)
            break
    return json.dumps(document).encode()


def corrupt_zip_entry(data, rng):
    """Corrupt one entry and recompute its CRC, so that the checks after the CRC are reached."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(result, "w") as destination:
        names = source.namelist()
        selected_name = choose_item(rng, names + names[:1] * (len(names) // 2))
        for name in names:
            corrupt = corrupt_json if name.endswith(".json") else corrupt_bytes
            destination.writestr(
                name,
                corrupt(source.read(name), rng) if name == selected_name else source.read(name),
            )
    return result.getvalue()


def exercise_model(model):
    X = np.full((70, len(model.schema.features)), np.nan)
    if X.size < 10**6:
        X[::2, [feature.is_raw_numeric for feature in model.schema.features]] = 1
        assert len(model.predict(X)) == len(model.apply(X)) == 70
        model.predict(X[:1])
        if model.combining != "median":
            model.shap_values(X[:2])


def exercise_dataset(data):
    rows = np.arange(len(data))
    model = boostcore.GradientBoostingRegressor(n_estimators=1).fit(data, rows, np.ones(len(data)))
    assert len(model.predict(data)) == len(data)


def generate_seed_files(path):
    """Yield (format name, valid contents, mutators, reader, function that uses the result)."""
    native_mutators = (corrupt_zip_entry, corrupt_zip_entry, corrupt_bytes)
    for case in MODEL_CASES:
        get_fitted_model(case).save(path)
        yield "model", path.read_bytes(), native_mutators, boostcore.load, exercise_model
    fit_model_pair(n_rounds=3)[0].save(path)
    for _ in range(4):
        yield "derived model", path.read_bytes(), native_mutators, boostcore.load, exercise_model
    X, y = make_sparse_features(200, 12)
    for data in (
        Dataset(sparse.csr_array(X), y, y * y),
        Dataset(make_frame_data(60)[0], ["a", "b"] * 30),
    ):
        data.save(path)
        for mmap in (True, False):
            read = partial(Dataset.load, mmap=mmap)
            yield "dataset", path.read_bytes(), native_mutators, read, exercise_dataset
    X, y = make_array_data(600)
    y = discretize_target(y + 2 * (X[:, 2] % 3), 3)
    lightgbm_model = lightgbm.LGBMClassifier(n_estimators=2, num_leaves=5, verbose=-1, n_jobs=1)
    text = lightgbm_model.fit(X, y, categorical_feature=[2]).booster_.model_to_string().encode()
    lightgbm_model.set_params(linear_tree=True).fit(X, y, categorical_feature=[2])
    linear_text = lightgbm_model.booster_.model_to_string().encode()
    text_mutators = (corrupt_text, corrupt_text, corrupt_bytes)
    linear_estimator = boostcore.GradientBoostingClassifier(n_estimators=2, linear_leaves=True)
    for model in (linear_estimator.fit(X, y).model_, boostcore.from_lightgbm(lightgbm_model)):
        model.save(path)
        yield "linear model", path.read_bytes(), native_mutators, boostcore.load, exercise_model
    yield "linear LightGBM", linear_text, text_mutators, boostcore.from_lightgbm, exercise_model
    categorical_params = {"enable_categorical": True, "feature_types": [*"qqcqq"]}
    booster = xgboost.XGBClassifier(
        n_estimators=2, max_depth=2, n_jobs=1, **categorical_params
    ).fit(X, y)
    for _ in range(3):
        yield "LightGBM", text, text_mutators, boostcore.from_lightgbm, exercise_model
        for file_format, mutators in (
            ("json", (corrupt_json, corrupt_bytes)),
            ("ubj", (corrupt_bytes,)),
        ):
            data = bytes(booster.get_booster().save_raw(file_format))
            yield f"XGBoost {file_format}", data, mutators, boostcore.from_xgboost, exercise_model


def main(n_cases=40_000, seed=None):
    seed = int.from_bytes(os.urandom(4)) if seed is None else seed
    path = Path(tempfile.mkdtemp(), "corrupt")
    print(f"Seed {seed}. After a failure, the file is {path}.", flush=True)
    seed_files = list(generate_seed_files(path))
    rng = np.random.default_rng(seed)
    outcomes = Counter()
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + MEMORY_LIMIT_BYTES,) * 2)
    faulthandler.enable()
    for _ in range(n_cases):
        name, data, mutators, read, exercise = choose_item(rng, seed_files)
        corrupt = choose_item(rng, mutators)
        data = corrupt(data, rng)
        # Unlink instead of overwriting, because the previous file may still be memory-mapped.
        path.unlink()
        path.write_bytes(corrupt(data, rng) if corrupt is corrupt_bytes else data)
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        try:
            loaded = read(path)
        except ValueError:
            outcomes[name, "rejected"] += 1
            continue
        with np.errstate(all="ignore"):
            exercise(loaded)
        outcomes[name, "loaded"] += 1
    faulthandler.cancel_dump_traceback_later()
    path.unlink()
    path.parent.rmdir()
    print(*sorted(outcomes.items()), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
