"""`boostcore report`: save the figure of `boostcore.plot.report` for a model file."""

from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from boostcore._data.inputs.targets import concatenate_batches
from boostcore._io.atomic_file import open_atomic
from boostcore._io.tables.arrow_text import map_text_values
from boostcore._io.tables.name_matching import NameMatcher, parse_category
from boostcore._io.tables.readers import SchemaReader, open_files
from boostcore._io.tables.table_file import ColumnTypes, TableFile
from boostcore._io.tables.training_files import convert_target_column
from boostcore._typing import FloatArray
from boostcore.cli.files import check_output_file, make_csv_dialect, print_input_notes
from boostcore.cli.messages import print_message, print_result
from boostcore.model import Model, load
from boostcore.plot import report

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
_IMAGE_DPI = 110
# A file with more than this many values (rows times features) is subsampled, to limit memory use.
_MAX_INPUT_VALUES = 2**25


class _SampledBatch(NamedTuple):
    """Rows of the input file, each with a uniform random key that decides if it is sampled."""

    X: pa.Table
    y: NDArray[Any]
    random_keys: FloatArray

    def select_fraction(self, fraction: float) -> Self:
        """Return the rows whose key is less than `fraction`."""
        mask = self.random_keys < fraction
        return type(self)(self.X.filter(mask), self.y[mask], self.random_keys[mask])


def run_command(arguments: Namespace) -> None:
    """Write the report to the file `--out`."""
    if arguments.out.suffix.lower() not in _IMAGE_SUFFIXES:
        raise ValueError(f"--out must end in one of {', '.join(_IMAGE_SUFFIXES)}.")
    check_output_file(arguments.out, [arguments.model, arguments.file])
    model = load(arguments.model)
    X, y = None, None
    if arguments.file:
        (file,) = open_files(arguments.file, make_csv_dialect(arguments))
        X, y = _read_sample(model, file, _resolve_target_name(model, file, arguments.target))
    save_report(model, X, y, arguments.model.name, arguments.out)


def save_report(
    model: Model, X: pa.Table | None, y: NDArray[Any] | None, title: str, output_path: Path
) -> None:
    """Plot the report, and save it in the format that the suffix of `output_path` specifies."""
    figure = report(model, X, y, title=title)
    with open_atomic(output_path) as stream:
        figure.savefig(stream, format=output_path.suffix[1:].lower(), dpi=_IMAGE_DPI)
    print_result(f"Saved the report to {output_path}")


def _resolve_target_name(model: Model, file: TableFile, requested_name: str | None) -> str | None:
    """Return the value of `--target`, or else the model's target if `file` has that column."""
    if requested_name:
        return requested_name
    name = None if model.target_name is None else str(model.target_name)
    if name and file.has_column(name):
        return name
    print_message(
        f"note: {file.path} has no target column, so no metrics are computed on it. See --target."
    )
    return None


def _read_sample(
    model: Model, file: TableFile, target_name: str | None
) -> tuple[pa.Table, NDArray[Any] | None]:
    """Return the features and the target of all rows of `file` or, if it is large, of a sample.

    The row count is not known in advance. The sampling fraction therefore decreases with each
    batch, and is applied again to the rows of the previous batches.
    """
    labels = [] if model.classes is None else model.classes.tolist()
    text_labels = [label for label in labels if isinstance(label, str)]
    label_matcher = NameMatcher(text_labels)
    target_types: ColumnTypes = {}
    if target_name:
        target_types = {file.find_column(target_name): "text" if text_labels else "numbers"}
    reader, rng = SchemaReader(model.schema), np.random.default_rng(0)
    batches: list[_SampledBatch] = []
    fraction, n_rows = 1.0, 0
    for X, target_columns in reader.iter_batches(file, target_types, []):
        y = np.zeros(len(X))
        if target_name:
            (column,) = target_columns
            if text_labels:
                # Accept labels that differ from the model's in case or Unicode normalization.
                column = map_text_values(
                    column, lambda text: label_matcher.find_match(text) or parse_category(text)
                )
            y = convert_target_column(column, target_name, file, n_rows)
        n_rows += len(X)
        batches.append(_SampledBatch(X, y, rng.random(len(X))))
        if n_rows * X.num_columns > _MAX_INPUT_VALUES:
            fraction = _MAX_INPUT_VALUES / X.num_columns / n_rows
            batches = [batch.select_fraction(fraction) for batch in batches]
    if not batches:
        raise ValueError(f"{file.path} has no rows.")
    print_input_notes([file], reader)
    if fraction < 1:
        print_message(f"note: The report uses a random {fraction:.1%} of the {n_rows:,} rows.")
    return (
        pa.concat_tables([batch.X for batch in batches]).unify_dictionaries(),
        concatenate_batches([batch.y for batch in batches], "y") if target_name else None,
    )
