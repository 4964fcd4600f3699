"""Run a benchmark suite and print its results as Markdown tables. Requires Linux with glibc."""

import argparse
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from bench import suites


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("suite", choices=[m.name for m in pkgutil.iter_modules(suites.__path__)])
    parser.add_argument("sections", nargs="*", help="sections of the suite (default: all)")
    parser.add_argument(
        "--data-directory",
        type=Path,
        help="Parquet tables and their index.json; without it, only generated data is used",
    )
    parser.add_argument("--threads", type=int, default=2, dest="n_threads", metavar="N")
    parser.add_argument(
        "--cases",
        nargs="+",
        default=[],
        dest="case_filters",
        metavar="TEXT",
        help="run only the cases whose label contains one of these texts",
    )
    parser.add_argument(
        "--budget-seconds",
        type=float,
        default=1.0,
        help="repeat a case with further seeds until a library has used this time",
    )
    parser.add_argument(
        "--rows", type=int, dest="n_rows", help="rows for streaming, command-line and distributed"
    )
    parser.add_argument("--chart", type=Path, dest="chart_path", help="boosting: image to write")
    parser.add_argument(
        "--baseline",
        type=Path,
        dest="baseline_directory",
        help="versions: directory that contains the other build's boostcore package",
    )
    parser.add_argument(
        "--table-set", choices=["tuning", "reporting"], default="reporting", help="for accuracy"
    )
    parser.add_argument(
        "--splits", type=int, default=3, dest="n_splits", help="accuracy: splits of each table"
    )
    parser.add_argument(
        "--cache",
        type=Path,
        dest="cache_path",
        help="accuracy: file that stores the other libraries' results between runs",
    )
    parser.add_argument(
        "--chimeraboost-python",
        type=Path,
        help="accuracy: interpreter of an environment with chimeraboost, pandas and pyarrow",
    )
    return parser.parse_args()


def main() -> None:
    arguments = vars(parse_arguments())
    # `python -m` puts the checkout first, where unbuilt sources would hide the installed package.
    sys.path.append(sys.path.pop(0))
    import boostcore
    from bench.harness import Options, run_in_child

    suite_name, section_names = arguments.pop("suite"), arguments.pop("sections")
    sections = import_module(f"bench.suites.{suite_name}").SECTIONS
    if unknown_names := set(section_names) - sections.keys():
        sys.exit(f"Unknown sections {sorted(unknown_names)}; {suite_name} has {list(sections)}.")
    # In a child, so that this process has not selected an instruction set when it forks others.
    run_in_child(lambda: boostcore.show_config())
    for name in section_names or sections:
        print(f"\n## {name}", flush=True)
        sections[name](Options(**arguments))


if __name__ == "__main__":
    main()
