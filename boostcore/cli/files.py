"""Handling of input and output files that several subcommands share."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from boostcore._io.atomic_file import check_output_path
from boostcore._io.tables.dialect import CsvDialect
from boostcore._io.tables.readers import SchemaReader
from boostcore._io.tables.table_file import TableFile
from boostcore.cli.messages import print_message


def make_csv_dialect(arguments: Namespace) -> CsvDialect:
    """Return the dialect that the CSV options specify."""
    return CsvDialect(
        decimal=arguments.decimal,
        date_format=arguments.date_format,
        encoding=arguments.encoding,
        skip=arguments.skip,
    )


def check_output_file(output_path: Path, input_paths: Iterable[Path | None]) -> None:
    """Raise if `output_path` cannot be written or is an input file, before any slow work starts."""
    check_output_path(output_path)
    if output_path.exists() and any(
        path and path.exists() and output_path.samefile(path) for path in input_paths
    ):
        raise ValueError(f"--out would overwrite the input {output_path}.")


def print_input_notes(files: Iterable[TableFile], reader: SchemaReader) -> None:
    """Report the empty rows and unknown categories that `reader` encountered in `files`."""
    for file in files:
        if file.n_empty_rows:
            print_message(
                f"note: {file.path} has {file.n_empty_rows:,} empty row(s), which were skipped."
            )
    for name, category in reader.unknown_categories.items():
        print_message(
            f"note: Column {name!r} has new categories, such as {category!r}. "
            "They are treated as missing values."
        )
