"""`boostcore predict`: stream the input files through a model, one batch of rows at a time."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from boostcore._io.atomic_file import open_atomic
from boostcore._io.tables.readers import SchemaReader, open_files
from boostcore._io.tables.table_file import TableFile
from boostcore._io.tables.writers import write_csv, write_gzip, write_parquet
from boostcore._runtime.progress import track_items
from boostcore._thresholds.speed import CLI_MIN_PREDICT_BATCH_ROWS, CLI_PREDICT_BATCH_VALUES
from boostcore.cli.files import check_output_file, make_csv_dialect, print_input_notes
from boostcore.model import Model, load

_WRITERS_BY_SUFFIX = {".parquet": write_parquet, ".gz": write_gzip}

type _NamedColumn = tuple[str, NDArray[Any]]


def run_command(arguments: Namespace) -> None:
    """Write the predictions to the file `--out`, or to standard output."""
    output_path = arguments.out
    if output_path:
        check_output_file(output_path, [arguments.model, *arguments.files])
    model = load(arguments.model)
    if arguments.proba and model.classes is None:
        raise ValueError(f"--proba needs a classifier, but {arguments.model} has no classes.")
    files = open_files(arguments.files, make_csv_dialect(arguments))
    reader = SchemaReader(model.schema)
    # Check the columns of every file before any output is written.
    for file in files:
        reader.resolve_column_types(file, map(file.find_column, arguments.id))
    write_tables = _WRITERS_BY_SUFFIX.get(output_path and output_path.suffix.lower(), write_csv)
    with open_atomic(output_path) if output_path else nullcontext(sys.stdout.buffer) as stream:
        write_tables(_iter_output_tables(model, files, reader, arguments), stream)
    print_input_notes(files, reader)


def _iter_output_tables(
    model: Model, files: list[TableFile], reader: SchemaReader, arguments: Namespace
) -> Iterator[pa.Table]:
    """Yield the `--id` columns and the predictions of each batch of rows."""
    n_shap_features = len(model.schema.features) if arguments.shap else 0
    values_per_row = len(model.base) * (1 + n_shap_features)
    batch_size = max(CLI_PREDICT_BATCH_VALUES // values_per_row, CLI_MIN_PREDICT_BATCH_ROWS)
    has_rows = False
    # Output lines on the same terminal would corrupt the progress bar.
    verbose = 0 if arguments.out is None and sys.stdout.isatty() else "auto"
    with track_items(verbose, None, "row", "predicting") as advance_progress:
        for file in files:
            for X, id_columns in reader.iter_batches(file, {}, arguments.id):
                for start in range(0, len(X), batch_size):
                    X_batch = X.slice(start, batch_size)
                    id_slices = (column.slice(start, batch_size) for column in id_columns)
                    yield _make_table(
                        [
                            *zip(arguments.id, id_slices, strict=True),
                            *_predict_columns(model, X_batch, arguments),
                        ]
                    )
                    advance_progress(len(X_batch))
                    has_rows = True
    if not has_rows:
        raise ValueError(f"{files[0].path} has no rows.")


def _make_table(columns: list[tuple[str, Any]]) -> pa.Table:
    """Return a table of the (name, array) pairs in `columns`, whose names must be unique."""
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        raise ValueError(
            f"The output would have two columns named {max(names, key=names.count)!r}."
        )
    return pa.table([array for _, array in columns], names)


def _predict_columns(model: Model, X: pa.Table, arguments: Namespace) -> Iterator[_NamedColumn]:
    """Yield the predictions for `X`, and the columns that `--proba` and `--shap` request."""
    raw_scores, transform = model.predict_raw(X), model._output_transform
    yield from _split_outputs("prediction", transform.to_predictions(raw_scores), None)
    if arguments.proba:
        yield from _split_outputs("proba", transform.to_probabilities(raw_scores), model.classes)
    if arguments.shap:
        shap_values = model.shap_values(X, verbose=0)
        for i, feature in enumerate(model.schema.features):
            yield from _split_outputs(f"shap_{feature.name}", shap_values[:, i], model.classes)
        expected_values = np.broadcast_to(model.expected_value, raw_scores.shape).copy()
        yield from _split_outputs("expected_value", expected_values, model.classes)


def _split_outputs(
    prefix: str, values: NDArray[Any], classes: NDArray[Any] | None
) -> Iterator[_NamedColumn]:
    """Yield one column per output. If `values` is 2-D, a name ends in the class or the index."""
    if values.ndim == 1:
        yield prefix, values
    else:
        suffixes = range(values.shape[1]) if classes is None else classes.tolist()
        yield from ((f"{prefix}_{suffix}", values[:, i]) for i, suffix in enumerate(suffixes))
