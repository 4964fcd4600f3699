"""The argument parser. It imports no third-party package, so that `--help` is fast."""

import argparse
import ast
from pathlib import Path
from typing import NoReturn

from boostcore import __version__
from boostcore.cli.messages import print_message


class _ArgumentParser(argparse.ArgumentParser):
    """Reports an invalid argument on one line, like every other error, without the usage text."""

    def error(self, message: str) -> NoReturn:
        print_message(f"error: {message}. See `{self.prog} --help`.")
        raise SystemExit(2)


def make_parser() -> argparse.ArgumentParser:
    """Return the parser. In its result, `command` is the name of the subcommand's module."""
    parser = _ArgumentParser(
        prog="boostcore", description="Train tree ensembles on CSV or Parquet files."
    )
    parser.add_argument("--version", action="version", version=f"boostcore {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in (
        ("demo", "train on an example dataset, and save the model and a report", _add_demo_options),
        ("train", "train a model, and print its metrics on held-out rows", _add_train_options),
        ("predict", "write a prediction for each row", _add_predict_options),
        ("report", "plot a model's metrics and diagnostics in one figure", _add_report_options),
    ):
        description = f"{summary.capitalize()}."
        add_arguments(subparsers.add_parser(name, help=summary, description=description))
    return parser


def _add_demo_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="DIRECTORY",
        help="output directory (default: the current directory)",
    )


def _add_train_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV or Parquet file")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="target column")
    parser.add_argument("--out", required=True, type=Path, metavar="MODEL", help="output file")
    parser.add_argument(
        "--method",
        choices=["boosting", "adaboost", "forest"],
        default="boosting",
        help="ensemble method (default: boosting)",
    )
    parser.add_argument(
        "--preset",
        choices=["auto", "plain", "best"],
        help="preset of boosting; best is slower and more accurate (default: auto)",
    )
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="stop boosting after this time, and save the best model so far",
    )
    parser.add_argument(
        "--task",
        choices=["classification", "regression"],
        help="learning task (default: inferred from the target column)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_parse_parameter,
        metavar="NAME=VALUE",
        help="estimator parameter; may be repeated",
    )
    parser.add_argument("--weight", metavar="COLUMN", help="column of sample weights")
    _add_column_list_option(parser, "--drop", "column to exclude from the features")
    _add_column_list_option(parser, "--categorical", "column to treat as categorical")
    _add_csv_options(parser)


def _add_predict_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="model file")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV or Parquet file")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="output file: CSV, .gz or .parquet (default: CSV on standard output)",
    )
    parser.add_argument("--proba", action="store_true", help="add the probability of each class")
    parser.add_argument("--shap", action="store_true", help="add the SHAP value of each feature")
    _add_column_list_option(parser, "--id", "column to copy to the output")
    _add_csv_options(parser)


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="model file")
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="CSV or Parquet file on which to compute metrics and SHAP values",
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="REPORT", help="output file: .png, .svg or .pdf"
    )
    parser.add_argument(
        "--target", metavar="COLUMN", help="target column (default: the one used in training)"
    )
    _add_csv_options(parser)


def _add_column_list_option(parser: argparse.ArgumentParser, option: str, summary: str) -> None:
    parser.add_argument(
        option, action="append", default=[], metavar="COLUMN", help=f"{summary}; may be repeated"
    )


def _add_csv_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("CSV options (the delimiter is detected automatically)")
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        default=".",
        metavar="SEPARATOR",
        help="decimal separator: a period (default) or a comma",
    )
    group.add_argument(
        "--date-format", metavar="FORMAT", help="strptime format of dates, such as %%d/%%m/%%Y"
    )
    group.add_argument(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        help="text encoding, such as cp1252 or utf-16 (default: utf-8)",
    )
    group.add_argument("--skip", type=int, metavar="N", help="number of lines before the header")


def _parse_parameter(text: str) -> tuple[str, object]:
    """Parse NAME=VALUE. A value that is not a Python literal is returned as a string."""
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} is not name=value")
    if value.lower() in ("true", "false", "none"):
        value = value.capitalize()
    try:
        return name, ast.literal_eval(value)
    except ValueError, SyntaxError:
        return name, value
