"""Plot each library's fit time relative to boostcore's, for the README."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from bench.harness import Measurement

LIBRARY_STYLES = {
    "XGBoost": ("o", "#009e73"),
    "LightGBM": ("s", "#e69f00"),
    "hessboost": ("^", "#cc79a7"),
}


def plot_fit_times(
    results: Mapping[str, Mapping[str, Measurement]], n_threads: int, path: Path
) -> None:
    """`results` is indexed by table, then by library. Each library's fastest mode is plotted."""
    figure = Figure((8, 4.4), layout="constrained")
    ax, positions = figure.add_subplot(), range(len(results))
    ax.axvline(1, color="#0072b2", linewidth=2.5, label="boostcore")
    for library, (marker, color) in LIBRARY_STYLES.items():
        ratios = [
            min(run.fit_seconds for name, run in runs.items() if name.startswith(library))
            / runs["boostcore"].fit_seconds
            for runs in results.values()
        ]
        ax.plot(ratios, positions, marker, color=color, label=library)
    ax.set_yticks(positions, list(results))
    ax.set(xlim=0, ylim=(len(results) - 0.5, -0.5))
    ax.set_xlabel(f"time to fit, in multiples of boostcore's (same work, {n_threads} threads)")
    ax.grid(axis="y", color="#e5e5e5")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)
