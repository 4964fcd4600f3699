"""Console output: results go to standard output; errors, warnings and notes to standard error."""

import re
import sys
from collections.abc import Mapping
from typing import TextIO

# Phrases in the library's error messages that refer to the Python API, as regular expressions, and
# their replacements for the command line.
_OPTION_REPLACEMENTS = {
    r"\bdecimal=','": "--decimal ,",
    r"\b([Ss]et|[Pp]ass|[Ss]pecify) date_format\b": r"\1 --date-format",
    r"\b([Ss]et|[Pp]ass|[Ss]pecify) (encoding|skip)\b": r"\1 --\2",
    r" (in|to) categorical_features\b": r" \1 --categorical",
    r"identifier, drop it\.": "identifier, exclude it with --drop.",
    r"Use a regressor": "Use --task regression",
}


def print_result(line: str) -> None:
    """Print `line` to standard output."""
    _print_escaped(line, sys.stdout)


def print_metrics(heading: str, metrics: Mapping[str, float]) -> None:
    """Print `heading` and the names and values of `metrics` on one line of standard output."""
    formatted = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
    print_result(f"{heading}: {formatted or 'none'}")


def print_message(line: str) -> None:
    """Print an error, warning or note to standard error, after the program name."""
    _print_escaped(f"boostcore: {line}", sys.stderr)


def replace_parameters_with_options(message: str) -> str:
    """Rewrite a library error `message` to name command-line options instead of parameters."""
    for pattern, replacement in _OPTION_REPLACEMENTS.items():
        message = re.sub(pattern, replacement, message)
    return message


def _print_escaped(line: str, stream: TextIO) -> None:
    """Print `line`, escaping control characters and those that `stream` cannot encode.

    Lines contain text from the input files, which must not be able to inject terminal escape
    sequences or line breaks.
    """
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
