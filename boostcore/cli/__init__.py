"""The `boostcore` command.

`main` parses the arguments, calls `run_command` in the module of the subcommand, and converts
expected exceptions to one-line error messages. That module is imported only then, so that `--help`
does not import NumPy or the optional dependencies.

arguments
    The argument parser.
demo, train, predict, report
    One module per subcommand.
files
    Input and output handling that several subcommands share.
messages
    Console output.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from boostcore.cli.arguments import make_parser
from boostcore.cli.messages import print_message, replace_parameters_with_options

# The packages that the [cli] extra installs.
_OPTIONAL_DEPENDENCIES = ("duckdb", "pyarrow", "matplotlib")
# A shell reports termination by a signal as 128 plus the signal number.
_SIGINT_EXIT_STATUS = 130
_SIGPIPE_EXIT_STATUS = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand.

    Parameters
    ----------
    argv : sequence of str, default=None
        The arguments, without the program name. None uses `sys.argv[1:]`.

    Returns
    -------
    int
        The exit status: 0 on success, 1 after an error, 130 after Ctrl-C, or 141 if standard output
        was closed.

    Raises
    ------
    SystemExit
        With status 2 for invalid arguments, or 0 after `--help` or `--version`.
    """
    arguments = make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print_message(f"warning: {message}")
            import_module(f"boostcore.cli.{arguments.command}").run_command(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        # Redirect standard output, or flushing it at interpreter exit would raise the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGPIPE_EXIT_STATUS
    except KeyboardInterrupt:
        print_message("interrupted")
        return _SIGINT_EXIT_STATUS
    except ModuleNotFoundError as error:
        if error.name not in _OPTIONAL_DEPENDENCIES:
            raise
        message = f"{error.name} is not installed. Install boostcore with its [cli] extra."
    except MemoryError:
        message = "There is not enough memory."
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except (ValueError, TypeError) as error:
        message = replace_parameters_with_options(str(error))
    else:
        return 0
    print_message(f"error: {message}")
    return 1
