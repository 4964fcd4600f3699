"""Imported LightGBM and XGBoost models must reproduce those libraries' predictions."""

import json
import pickle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from datasets import discretize_target
from external_runtimes import predict_like_booster
from fitted_models import make_array_data, make_frame_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from boostcore import GradientBoostingRegressor, from_lightgbm, from_xgboost

FIXTURES = Path(__file__).with_name("fixtures")
X, Y = make_array_data(1500)
Y += 2 * (X[:, 2] % 3)
LIGHTGBM_PARAMS = {"num_leaves": 9, "verbose": -1, "num_threads": 1, "min_data_per_group": 10}
XGBOOST_PARAMS = {"max_depth": 4, "nthread": 1}
FEATURE_TYPES = ["q", "q", "c", "q", "q"]


def make_boundary_rows(model, has_infinities=True):
    """Return rows with NaN, invalid category codes, and values at and near the thresholds."""
    rng, features = np.random.default_rng(0), make_array_data(1200, 1)[0]
    for index, column in enumerate(features.T):
        thresholds = model.trees.threshold[model.trees.feature == index]
        thresholds = thresholds[(abs(thresholds) < 1e30) & (abs(thresholds) > 1e-30)]
        near_thresholds = [
            thresholds,
            np.nextafter(thresholds, np.inf),
            thresholds.astype("f4"),
            thresholds * (1 + 1e-7),
        ]
        special_values = np.r_[np.nan, 0, -1, -0.5, 2.5, 99, 1e30, np.inf if has_infinities else 1]
        column[:400] = rng.choice(np.r_[0, *near_thresholds], 400)
        column[400:700] = rng.choice(special_values, 300)
        rng.shuffle(column)
    return features


def make_target(objective):
    if objective.startswith("multi"):
        return discretize_target(Y, 3)
    is_binary = any(word in objective for word in ("binary", "logistic", "entropy", "rank"))
    return discretize_target(Y, 2) if is_binary else abs(Y) + 0.1


@pytest.mark.parametrize(
    "params",
    [
        *({"objective": name} for name in ("l2", "l1", "huber", "fair", "quantile", "mape")),
        *({"objective": name} for name in ("poisson", "gamma", "tweedie", "cross_entropy")),
        {"objective": "binary", "sigmoid": 0.7},
        {"objective": "multiclass", "num_class": 3},
        {"objective": "lambdarank"},
        {"objective": "l2", "zero_as_missing": True},
        {"objective": "l2", "use_missing": False},
        {"objective": "l2", "boosting": "dart"},
        {"objective": "l2", "min_data_in_leaf": 5000},
        {"objective": "multiclass", "num_class": 3, "boosting": "rf", "feature_fraction": 0.6},
    ],
    ids=str,
)
def test_lightgbm_import_matches_predictions(params, tmp_path):
    y, group = make_target(params["objective"]), [50] * 30
    data = lightgbm.Dataset(X, y, group=group, categorical_feature=[2])
    booster = lightgbm.train(LIGHTGBM_PARAMS | params, data, 8)
    booster.save_model(tmp_path / "model.txt")
    for model in (from_lightgbm(booster), from_lightgbm(tmp_path / "model.txt")):
        features = make_boundary_rows(model)
        for X_variant in (
            features,
            features[:1],
            sparse.csr_matrix(features),
            features.astype("f4"),
        ):
            np.testing.assert_allclose(
                predict_like_booster(model, X_variant), booster.predict(X_variant), atol=1e-12
            )
    assert len(model.trees.category_bitsets) or "min_data_in_leaf" in params
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(features), model.predict(features)
    )


@pytest.mark.filterwarnings("ignore:.*dart", "ignore:.*is now deprecated")
@pytest.mark.parametrize(
    "params",
    [
        *({"objective": f"reg:{name}error"} for name in ("squared", "squaredlog", "absolute")),
        *({"objective": f"reg:{name}"} for name in ("pseudohubererror", "gamma", "tweedie")),
        *({"objective": name} for name in ("count:poisson", "survival:cox", "rank:ndcg")),
        *({"objective": name} for name in ("reg:logistic", "binary:logistic", "binary:logitraw")),
        {"objective": "reg:normal"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]},
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.5},
        {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
        {"objective": "reg:squarederror", "booster": "dart", "rate_drop": 0.5},
        {"objective": "reg:squarederror", "max_cat_to_onehot": 99, "base_score": 3},
        {"objective": "reg:squarederror", "tree_method": "exact", "gamma": 9, "max_depth": 10},
    ],
    ids=str,
)
def test_xgboost_import_matches_predictions(params, tmp_path):
    options = {"feature_types": FEATURE_TYPES, "enable_categorical": True}
    options = {} if params.keys() & {"tree_method", "multi_strategy"} else options
    data = xgboost.DMatrix(X, make_target(params["objective"]), **options)
    booster = xgboost.train(XGBOOST_PARAMS | params, data, 8)
    for name in ("model.json", "model.ubj"):
        booster.save_model(tmp_path / name)
    for source in (booster, tmp_path / "model.json", str(tmp_path / "model.ubj")):
        model = from_xgboost(source)
        features = make_boundary_rows(model, has_infinities=False)
        for X_variant in (features, features[:1], sparse.csr_matrix(features)):
            reference = booster.predict(xgboost.DMatrix(X_variant, **options))
            np.testing.assert_allclose(
                predict_like_booster(model, X_variant), reference, rtol=1e-5, atol=1e-5
            )
    *_, last_stage = model.staged_raw(X_variant)
    np.testing.assert_allclose(last_stage, model.predict_raw(X_variant))


def test_imported_shap_values_match_source_library():
    y, features = discretize_target(Y, 3), make_array_data(200, 1)[0]
    params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 7, "nthread": 1}
    booster = xgboost.train(params, xgboost.DMatrix(X, y), 5)
    reference = booster.predict(xgboost.DMatrix(features), pred_contribs=True).transpose(0, 2, 1)
    model = from_xgboost(booster)
    np.testing.assert_allclose(model.shap_values(features), reference[:, :-1], atol=1e-5)
    np.testing.assert_allclose(model.expected_value, reference[0, -1], atol=1e-5)
    booster = lightgbm.train(LIGHTGBM_PARAMS, lightgbm.Dataset(X, Y, categorical_feature=[2]), 5)
    reference = booster.predict(features, pred_contrib=True)[:, :-1]
    np.testing.assert_allclose(from_lightgbm(booster).shap_values(features), reference, atol=1e-10)


def test_lightgbm_import_supports_dataframes_labels_and_best_iteration():
    (features, y), (X_val, y_val) = make_frame_data(1500), make_frame_data(300, 1)
    labels = np.array(["low", "mid", "top"])
    reference = lightgbm.LGBMClassifier(learning_rate=0.9, n_jobs=1, verbose=-1)
    data = lightgbm.Dataset(features, y)
    validation_sets = [lightgbm.Dataset(X_val, y_val, reference=data)]
    callbacks = [lightgbm.early_stopping(3, verbose=False)]
    params = LIGHTGBM_PARAMS | {"learning_rate": 0.9}
    booster = lightgbm.train(
        params, data, 99, validation_sets, keep_training_booster=True, callbacks=callbacks
    )
    model = from_lightgbm(booster)
    assert model.n_rounds == booster.best_iteration < booster.current_iteration()
    X_val["town"] = X_val["town"].cat.rename_categories({"é3": "new"})
    np.testing.assert_allclose(model.predict(X_val.iloc[:, ::-1]), booster.predict(X_val))
    codes = X_val.apply(
        lambda column: column.cat.codes if column.dtype == "category" else column
    ).to_numpy()
    np.testing.assert_allclose(model.predict(codes), booster.predict(codes))
    reference.set_params(n_estimators=4).fit(features, labels[discretize_target(y, 3)])
    np.testing.assert_array_equal(from_lightgbm(reference).predict(X_val), reference.predict(X_val))


def test_ambiguous_lightgbm_ordered_categories_require_like():
    counts = np.arange(600) % 4
    features = pd.DataFrame({"n": counts // 2, "size": pd.Categorical(counts * 5, ordered=True)})
    booster = lightgbm.train(LIGHTGBM_PARAMS, lightgbm.Dataset(features, counts), 3)
    with pytest.raises(ValueError, match="like="):
        from_lightgbm(booster)
    model = from_lightgbm(booster, like=features[:0])
    np.testing.assert_allclose(model.predict(features), booster.predict(features))


def test_xgboost_import_supports_dataframes_missing_value_and_best_iteration(tmp_path):
    (features, y), (X_val, y_val) = make_frame_data(1500), make_frame_data(300, 1)
    for frame in (features, X_val):
        frame["town"] = frame["town"].cat.rename_categories(ascii)
    options = {"learning_rate": 1, "early_stopping_rounds": 3, "enable_categorical": True}
    reference = xgboost.XGBClassifier(n_jobs=1, **options)
    reference.fit(features, y > 4, eval_set=[(X_val, y_val > 4)], verbose=False)
    reference.save_model(tmp_path / "model.ubj")
    X_val["town"] = X_val["town"].cat.reorder_categories(X_val["town"].cat.categories[::-1])
    for model in (from_xgboost(reference), from_xgboost(tmp_path / "model.ubj")):
        assert model.n_rounds == reference.best_iteration + 1
        np.testing.assert_allclose(
            model.predict_proba(X_val), reference.predict_proba(X_val), atol=1e-6
        )
    assert from_xgboost(reference.get_booster()).n_rounds == reference.best_iteration + 4
    X_sentinel = np.nan_to_num(X, nan=-999.1)
    reference = xgboost.XGBRegressor(n_estimators=5, n_jobs=1, missing=-999.1).fit(X_sentinel, Y)
    np.testing.assert_allclose(
        from_xgboost(reference).predict(X_sentinel), reference.predict(X_sentinel), atol=1e-5
    )


def test_unnamed_category_codes_reject_categorical_column():
    booster = lightgbm.train(LIGHTGBM_PARAMS, lightgbm.Dataset(X, Y, categorical_feature=[2]), 5)
    with pytest.raises(TypeError, match="does not store the categories of column 2"):
        from_lightgbm(booster).predict(pd.DataFrame(X).astype({2: "category"}))


def test_boosting_continues_from_imported_model():
    model = from_xgboost(xgboost.train(XGBOOST_PARAMS, xgboost.DMatrix(X, Y), 3))
    continued = GradientBoostingRegressor(n_estimators=5).fit(X, Y, init_model=model)
    np.testing.assert_allclose(continued.model_.predict(X, rounds=(0, 3)), model.predict(X))
    with pytest.raises(ValueError, match="treats unstored elements as missing"):
        continued.fit(sparse.csr_array(X), Y, init_model=model)


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"reg_sqrt": True}, "reg_sqrt"),
        ({"objective": "multiclassova", "num_class": 3}, "multiclassova"),
    ],
)
def test_unsupported_lightgbm_model_raises(params, name):
    with pytest.raises(ValueError, match=f"{name}.* not supported"):
        from_lightgbm(
            lightgbm.train(
                LIGHTGBM_PARAMS | params, lightgbm.Dataset(X, discretize_target(Y, 3)), 2
            )
        )


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:squaredlog1perror"},
        {"objective": "reg:expectileerror", "expectile_alpha": 0.7},
    ],
    ids=str,
)
def test_unsupported_xgboost_objective_raises(params):
    data = xgboost.DMatrix(X, make_target(params["objective"]))
    with pytest.raises(ValueError, match=f"{params['objective']}.* not supported"):
        from_xgboost(xgboost.train(XGBOOST_PARAMS | params, data, 2))


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_linear_booster_and_wrong_source_type_raise():
    with pytest.raises(ValueError, match=r"gblinear.* not supported"):
        from_xgboost(xgboost.train({"booster": "gblinear", "nthread": 1}, xgboost.DMatrix(X, Y), 2))
    for convert in (from_lightgbm, from_xgboost):
        with pytest.raises(TypeError, match="fitted estimator"):
            convert(GradientBoostingRegressor())


@pytest.fixture(scope="module")
def model_files():
    data = xgboost.DMatrix(X, Y, feature_types=FEATURE_TYPES, enable_categorical=True)
    booster = xgboost.train(XGBOOST_PARAMS, data, 2)
    text = lightgbm.train(
        LIGHTGBM_PARAMS, lightgbm.Dataset(X, Y, categorical_feature=[2]), 2
    ).model_to_string()
    return [
        (from_lightgbm, text.partition("\nparameters:")[0].encode()),
        *((from_xgboost, booster.save_raw(file_format)) for file_format in ("json", "ubj")),
    ]


@settings(max_examples=400)
@given(st.integers(0, 2**32))
def test_corrupt_file_loads_or_raises_value_error(model_files, tmp_path_factory, seed):
    rng, (convert, data) = np.random.default_rng(seed), model_files[seed % 3]
    data, path = bytearray(data), tmp_path_factory.getbasetemp() / "corrupt"
    offset = rng.integers(len(data))
    data[offset : offset + rng.choice([0, 1, 1, 1, 9, 9999])] = [
        rng.choice(list(b"0129- \n\0\xff"))
    ]
    path.write_bytes(data)
    try:
        model = convert(path)
    except ValueError:
        return
    assert len(model.predict_raw(np.zeros((70, len(model.schema.features))))) == 70


def test_lightgbm_import_accepts_bom_and_crlf(model_files, tmp_path):
    (tmp_path / "unix").write_bytes(model_files[0][1])
    (tmp_path / "windows").write_bytes(b"\xef\xbb\xbf" + model_files[0][1].replace(b"\n", b"\r\n"))
    actual, reference = (from_lightgbm(tmp_path / name).predict(X) for name in ("unix", "windows"))
    np.testing.assert_array_equal(actual, reference)


def test_imported_model_follows_estimator_type():
    y = discretize_target(Y, 2)
    for reference, convert in [
        (xgboost.XGBRegressor(objective="binary:logistic"), from_xgboost),
        (xgboost.XGBClassifier(objective="reg:logistic"), from_xgboost),
        (lightgbm.LGBMRegressor(objective="binary", verbose=-1), from_lightgbm),
    ]:
        reference.set_params(n_estimators=3, n_jobs=1).fit(X, y)
        np.testing.assert_allclose(convert(reference).predict(X), reference.predict(X), atol=1e-6)
    with pytest.raises(ValueError, match=r"2 label.* not supported"):
        from_xgboost(xgboost.XGBClassifier(n_estimators=1, n_jobs=1).fit(X, np.c_[y, 1 - y]))


def test_ambiguous_lightgbm_numeric_categories_require_like():
    features = pd.DataFrame(
        {"k": np.arange(600) % 6, "s": pd.Categorical(np.arange(600) // 100 + 1)}
    )
    booster = lightgbm.train(
        LIGHTGBM_PARAMS, lightgbm.Dataset(features, Y[:600], categorical_feature=["k"]), 2
    )
    with pytest.raises(ValueError, match="like="):
        from_lightgbm(booster)


def test_xgboost_import_supports_non_ascii_categories():
    features = pd.DataFrame({"town": pd.Categorical(["é1", "é22", "x"] * 30)})
    reference = xgboost.XGBRegressor(n_estimators=2, n_jobs=1, enable_categorical=True)
    model = from_xgboost(reference.fit(features, [1, 2, 3] * 30))
    np.testing.assert_allclose(model.predict(features), reference.predict(features), atol=1e-6)


def test_xgboost_import_reads_category_names_from_version_3_4(tmp_path):
    path = FIXTURES / "xgboost-3.4-categories.json"
    expected = json.loads((FIXTURES / "xgboost-3.4-categories-expected.json").read_bytes())
    actual = from_xgboost(path).predict(expected["rows"])
    np.testing.assert_allclose(actual, expected["predictions"], atol=1e-5)
    # Earlier versions stored offsets in characters instead of bytes, which corrupts the names.
    document = json.loads(path.read_bytes()) | {"version": [3, 3, 0]}
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(TypeError, match="does not store the categories"):
        from_xgboost(tmp_path / "model.json").predict(expected["rows"])


def test_single_class_model_error_names_cause():
    zeros = np.zeros(len(X))
    with pytest.raises(ValueError, match=r"^The classifier was trained on only one class"):
        from_lightgbm(lightgbm.LGBMClassifier(n_estimators=1, verbose=-1, n_jobs=1).fit(X, zeros))
    for params, cause in [
        ({"objective": "binary:logistic"}, "one class"),
        ({"objective": "multi:softprob", "num_class": 1}, "one class"),
        ({"objective": "count:poisson"}, "zeros"),
    ]:
        with pytest.raises(ValueError, match=f"^The model was trained on only {cause}"):
            from_xgboost(xgboost.train(XGBOOST_PARAMS | params, xgboost.DMatrix(X, zeros), 1))


@pytest.mark.parametrize("first_categorical", [[], [2]])
def test_lightgbm_import_supports_categorical_and_numeric_splits_of_one_column(first_categorical):
    booster = None
    for cat_features in (first_categorical, [] if first_categorical else [2]):
        data = lightgbm.Dataset(X, Y, categorical_feature=cat_features, free_raw_data=False)
        booster = lightgbm.train(LIGHTGBM_PARAMS, data, 4, init_model=booster)
    np.testing.assert_allclose(from_lightgbm(booster).predict(X), booster.predict(X))


@pytest.mark.filterwarnings("ignore:.*updater")
def test_xgboost_import_supports_pruned_categorical_model():
    data = xgboost.DMatrix(X, Y, feature_types=FEATURE_TYPES, enable_categorical=True)
    pruning = {"process_type": "update", "updater": "prune", "gamma": 40}
    booster = xgboost.train(XGBOOST_PARAMS | {"max_depth": 7}, data, 5)
    booster = xgboost.train(XGBOOST_PARAMS | pruning, data, 5, xgb_model=booster)
    np.testing.assert_allclose(from_xgboost(booster).predict(X), booster.predict(data), atol=1e-5)
