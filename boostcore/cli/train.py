"""`boostcore train`: read the input files, infer the task, fit an estimator and save its model."""

import time
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import boostcore
from boostcore._data.feature_schema.feature_info import FeatureInfo
from boostcore._io.tables.arrow_text import is_text_column
from boostcore._io.tables.name_matching import format_names
from boostcore._io.tables.training_files import TrainingFiles
from boostcore._loss.losses import REGRESSION_LOSS_NAMES
from boostcore._thresholds.model import (
    CLI_ADABOOST_MAX_ROUNDS,
    CLI_ADABOOST_NO_CHANGE_ROUNDS,
    CLI_MAX_INFERRED_CLASSES,
    CLI_MAX_INFERRED_CONSECUTIVE_CLASSES,
)
from boostcore._training.evaluation import evaluate_predictions, get_validation_metrics
from boostcore._training.portfolio.member_table import format_member_table
from boostcore.cli.files import check_output_file, make_csv_dialect
from boostcore.cli.messages import print_metrics, print_result
from boostcore.dataset import Dataset
from boostcore.model import Model

type _Method = Literal["boosting", "adaboost", "forest"]
type _Task = Literal["classification", "regression"]
# Keyword arguments for scikit-learn's `set_params`.
type _EstimatorParams = Mapping[str, Any]
# The number of rows with each label.
type _ClassCounts = Mapping[Any, int]

_ESTIMATOR_NAME_PREFIXES = {
    "boosting": "GradientBoosting",
    "adaboost": "AdaBoost",
    "forest": "RandomForest",
}
# Estimator parameters that also apply to reading and binning the files.
_DATASET_PARAM_NAMES = ("max_bins", "n_jobs", "verbose")
# Minimum rows per class for AUC, which is undefined unless the validation set has both classes.
_MIN_AUC_CLASS_ROWS = 30
# Feature names printed per type. The non-numeric types are more often inferred incorrectly.
_MAX_PRINTED_NUMERIC_NAMES = 8
_MAX_PRINTED_NON_NUMERIC_NAMES = 50


class _RawTable(NamedTuple):
    """The features of the input files before binning."""

    X: Any  # an Arrow table
    categorical_features: Any


def run_command(arguments: Namespace) -> None:
    """Write the trained model to the file `--out`."""
    check_output_file(arguments.out, arguments.files)
    params = _collect_params(arguments)
    _check_param_names(arguments.method, params)
    # Derived features and linear leaves need the raw values, which a Dataset does not keep.
    needs_raw_values = params.get("preset") == "best" or params.get("linear_leaves") is True
    dataset, raw_table = _read_files(arguments, params, keeps_raw_values=needs_raw_values)
    task: _Task | None = arguments.task
    if task is None and params.get("loss") in REGRESSION_LOSS_NAMES:
        task = "regression"
    if task is None and str(dataset.target_name).lower() in map(str.lower, arguments.categorical):
        task = "classification"
    train_model(dataset, arguments.method, task, params, raw_table).save(arguments.out)
    print_result(f"Saved the model to {arguments.out}")


def train_model(
    dataset: Dataset,
    method: _Method,
    task: _Task | None,
    params: _EstimatorParams,
    raw_table: _RawTable | None = None,
) -> Model:
    """Fit an estimator, and print the feature types, the task and the metrics on held-out rows.

    If `task` is None, it is inferred from the target. `params` overrides the command's defaults.
    `raw_table` is the table that `dataset` was built from, if the estimator must receive that.
    """
    class_counts = _count_classes(np.asarray(dataset.y), task)
    _print_dataset_summary(dataset, class_counts, is_task_inferred=task is None)
    estimator = _create_estimator(method, is_classifier=class_counts is not None)
    estimator.set_params(**{**_get_validation_params(method, class_counts), **params})
    if params.get("bootstrap") is False and "oob_score" not in params:
        estimator.set_params(oob_score=False)
    start_time = time.monotonic()
    model = _fit_estimator(estimator, dataset, raw_table)
    seconds = time.monotonic() - start_time
    unit = "trees" if method == "forest" else "rounds"
    print_result(f"Trained {model.n_rounds:,} {unit} of {method} in {seconds:.1f} s")
    if method == "forest":
        print_metrics("Held-out rows", _evaluate_out_of_bag(estimator, dataset))
    else:
        print_result(f"Validation: {estimator.validation_plan_}")
        # With an integer `verbose`, the fit has printed the table.
        if getattr(estimator, "members_", None) and params.get("verbose", 0) in (0, "auto"):
            for line in format_member_table(estimator.members_):
                print_result(f"  {line}")
        print_metrics("Held-out rows", get_validation_metrics(model))
    return model


def _collect_params(arguments: Namespace) -> _EstimatorParams:
    """Return the estimator's parameters from `--set`, and from the options that stand for one."""
    params = dict(arguments.set)
    for option, name in (("--preset", "preset"), ("--time-limit", "time_limit")):
        if (value := getattr(arguments, name)) is None:
            continue
        if arguments.method != "boosting":
            raise ValueError(f"{option} requires --method boosting, not {arguments.method}.")
        if params.setdefault(name, value) != value:
            raise ValueError(f"{option} is {value}, but --set has {name}={params[name]}.")
    return params


def _read_files(
    arguments: Namespace, params: _EstimatorParams, *, keeps_raw_values: bool
) -> tuple[Dataset, _RawTable | None]:
    """Return the binned rows and, if `keeps_raw_values`, all their features in memory."""
    dataset = Dataset.from_files(
        arguments.files,
        arguments.target,
        weight=arguments.weight,
        drop=arguments.drop,
        categorical_features=arguments.categorical or "from_dtype",
        decimal=arguments.decimal,
        date_format=arguments.date_format,
        encoding=arguments.encoding,
        skip=arguments.skip,
        **{name: params[name] for name in _DATASET_PARAM_NAMES if name in params},
    )
    if not keeps_raw_values:
        return dataset, None
    files = TrainingFiles(
        arguments.files,
        make_csv_dialect(arguments),
        arguments.target,
        arguments.weight,
        arguments.drop,
        arguments.categorical or "from_dtype",
        schema=None,
    )
    with files.open_batches() as make_iterator:
        tables = [X for X, _, _ in make_iterator()]
    X = pa.table({name: _concatenate_column(tables, name) for name in tables[0].column_names})
    return dataset, _RawTable(X.unify_dictionaries(), files.categorical_features)


def _concatenate_column(tables: list[Any], name: str) -> Any:
    """Return the column `name` of the Arrow `tables`, whose files may store different types."""
    columns = [table[name] for table in tables]
    if len({column.type for column in columns}) > 1:
        columns = list(map(_normalize_column_type, columns))
    schemas = [pa.schema({name: column.type}) for column in columns]
    common_type = pa.unify_schemas(schemas, promote_options="permissive").field(name).type
    # An integer is rounded if another file has floats.
    is_exact = not pa.types.is_floating(common_type)
    chunks = [chunk for column in columns for chunk in column.cast(common_type, is_exact).chunks]
    return pa.chunked_array(chunks, common_type)


def _normalize_column_type(column: Any) -> Any:
    """Cast an Arrow column to a type that Arrow can promote to that of a similar column."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_text_column(column):
        return column.cast(pa.large_string())
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column.cast(pa.timestamp(getattr(column.type, "unit", "s")))  # in UTC
    return column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column


def _fit_estimator(estimator: Any, dataset: Dataset, raw_table: _RawTable | None) -> Model:
    if raw_table is None:
        return estimator.fit(dataset).model_
    estimator.set_params(categorical_features=raw_table.categorical_features)
    model: Model = estimator.fit(raw_table.X, dataset.y, dataset.sample_weight).model_
    return replace(model, schema=replace(model.schema, target_name=dataset.target_name))


def _create_estimator(method: _Method, *, is_classifier: bool) -> Any:
    class_name = _ESTIMATOR_NAME_PREFIXES[method] + ("Classifier" if is_classifier else "Regressor")
    estimator = getattr(boostcore, class_name)()
    if method == "adaboost":
        # Nested parameters such as estimator__max_depth require an explicit base estimator.
        estimator.set_params(estimator=estimator._get_base_estimator())
    return estimator


def _check_param_names(method: _Method, params: _EstimatorParams) -> None:
    """Reject a name in `params` that neither the regressor nor the classifier of `method` has.

    This runs before the files are read, when the task is not yet known.
    """
    if "categorical_features" in params:
        raise ValueError("Specify categorical columns with --categorical, not with --set.")
    regressor_params = _create_estimator(method, is_classifier=False).get_params()
    _create_estimator(method, is_classifier=True).set_params(
        **{name: value for name, value in params.items() if name not in regressor_params}
    )


def _count_classes(y: NDArray[Any], task: _Task | None) -> _ClassCounts | None:
    """Return the row count of each class, or None for regression.

    If `task` is None, a numeric target is treated as class labels if it has few distinct values,
    all of them integers, with an average of at least two rows each.
    """
    if task == "regression":
        return None
    if y.dtype == object:
        return Counter(y.tolist())
    labels, counts = np.unique(y, return_counts=True)
    if task is None and y.dtype.kind in "fiu":
        are_consecutive = labels[0] in (0, 1) and labels[-1] - labels[0] == len(labels) - 1
        max_classes = min(
            CLI_MAX_INFERRED_CONSECUTIVE_CLASSES if are_consecutive else CLI_MAX_INFERRED_CLASSES,
            max(len(y) // 2, 2),
        )
        if len(labels) > max_classes or (labels % 1).any():
            return None
    return dict(zip(labels.tolist(), counts.tolist(), strict=True))


def _get_type_name(feature: FeatureInfo) -> str:
    return "categories" if feature.categories is not None else feature.time_kind or "numbers"


def _print_dataset_summary(
    dataset: Dataset, class_counts: _ClassCounts | None, *, is_task_inferred: bool
) -> None:
    print_result(f"Read {len(dataset):,} rows of {dataset.shape[1]:,} features")
    names_by_type = defaultdict(list)
    for feature in dataset._to_binned_matrix().schema.features:
        names_by_type[_get_type_name(feature)].append(feature.name)
    for type_name, names in names_by_type.items():
        is_numeric = type_name == "numbers"
        max_names = _MAX_PRINTED_NUMERIC_NAMES if is_numeric else _MAX_PRINTED_NON_NUMERIC_NAMES
        print_result(f"  {type_name}: {format_names(names, max_names)}")
    if class_counts is None:
        task = f"regression of {dataset.target_name!r}"
    else:
        task = (
            f"classification of {dataset.target_name!r} into {format_names(sorted(class_counts))}"
        )
    print_result(f"Task: {task} (inferred; see --task)" if is_task_inferred else f"Task: {task}")


def _get_validation_params(method: _Method, class_counts: _ClassCounts | None) -> _EstimatorParams:
    """Return the parameters that make the estimator compute metrics on held-out rows."""
    if method == "forest":
        return {"oob_score": True}
    if method == "adaboost":
        return {
            "early_stopping": True,
            "n_estimators": CLI_ADABOOST_MAX_ROUNDS,
            "n_iter_no_change": CLI_ADABOOST_NO_CHANGE_ROUNDS,
        }
    if class_counts is None:
        return {"early_stopping": True, "scoring": ["loss", "rmse", "mae"]}
    scoring = ["loss", "accuracy"]
    if len(class_counts) == 2 and min(class_counts.values()) >= _MIN_AUC_CLASS_ROWS:
        scoring.append("auc")
    return {"early_stopping": True, "scoring": scoring}


def _evaluate_out_of_bag(forest: Any, dataset: Dataset) -> dict[str, float]:
    """Return the metrics of the out-of-bag predictions of `forest`, or {} if it has none."""
    predictions = getattr(
        forest, "oob_decision_function_", getattr(forest, "oob_prediction_", None)
    )
    if predictions is None:
        return {}
    y = np.asarray(dataset.y)
    # The prediction is NaN for a row that is in the bootstrap sample of every tree.
    is_held_out = ~np.isnan(predictions.reshape(len(dataset), -1)[:, 0])
    if not is_held_out.any():
        return {}
    weights = None if dataset.sample_weight is None else dataset.sample_weight[is_held_out]
    return evaluate_predictions(
        forest.model_.classes, predictions[is_held_out], y[is_held_out], weights
    )
