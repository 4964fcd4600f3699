"""The candidates for derived features that are fitted to the targets: projections and distances.

Trees approximate an oblique boundary or slope poorly. A projection is the direction in which the
target changes near one random row, the *anchor*: the coefficients of a ridge regression on its
neighbors. For classes, that regression separates the anchor's class from the nearest other one. A
sparse projection repeats it on its largest terms. A distance is measured from near the anchor.

The standardized values are rounded to integers. Every sum of their products is therefore exact, and
does not depend on the order in which a CPU adds them.
"""

from itertools import cycle
from typing import Literal

import numpy as np

from boostcore._data.derived.derived_feature import DerivedFeature
from boostcore._data.hashing import hash_with_seed
from boostcore._thresholds import derived as thresholds
from boostcore._training.portfolio.derived_sample import SearchSample
from boostcore._typing import FloatArray, IndexArray

# A standard deviation is this many integer steps, and values are clipped at `_MAX_DEVIATIONS`.
_UNIT = 128
_MAX_DEVIATIONS = 8
_MIN_SHARE = 1e-9  # a column with a smaller share of the largest term is omitted


def generate_projections(
    sample: SearchSample, seed: int, has_classes: bool
) -> list[DerivedFeature]:
    """Return projections and distances over the important numeric columns."""
    columns = sample.select_columns(sample.is_numeric, thresholds.PROJECTION_COLUMNS)
    if len(columns) < 2:
        return []
    generator = _ProjectionGenerator(sample, columns, has_classes)
    shape = thresholds.PROJECTION_STAGES, thresholds.PROJECTIONS_PER_STAGE
    anchors = hash_with_seed(np.arange(shape[0] * shape[1]), seed) % np.uint64(sample.data.X.n_rows)
    for stage, stage_anchors in enumerate(anchors.reshape(shape).tolist()):
        generator.run_stage(stage_anchors, includes_global_fit=stage == 0)
    return generator.features


class _ProjectionGenerator:
    """Appends to `features` in stages. A stage finds neighbors along the previous projections."""

    def __init__(self, sample: SearchSample, columns: list[int], has_classes: bool) -> None:
        self.features: list[DerivedFeature] = []
        self._columns, self._has_classes, self._targets = columns, has_classes, sample.data.targets
        self._rows, self._centers, self._scales = _standardize_columns(sample.read_columns(columns))
        if not has_classes:
            self._targets = _standardize_columns(list(np.atleast_2d(self._targets.T)))[0]
        importances = sample.importances[columns] / sample.importances[columns].max()
        self._distance_weights = np.sqrt(np.sqrt(importances)) * self._rows.any(axis=0)
        self._points = np.rint(self._rows * self._distance_weights)

    def run_stage(self, anchors: list[int], includes_global_fit: bool) -> None:
        """Add the features of `anchors`. With `includes_global_fit`, the first uses all rows."""
        rows, neighbors, systems = self._rows, _NeighborFinder(self._points), []
        fractions = cycle(thresholds.NEIGHBORHOOD_FRACTIONS)
        for index, (anchor, fraction) in enumerate(zip(anchors, fractions, strict=False)):
            n_neighbors = max(int(fraction * len(rows)), thresholds.MIN_NEIGHBORHOOD_ROWS)
            n_neighbors = len(rows) if includes_global_fit and index == 0 else n_neighbors
            distances = neighbors.compute_distances(anchor)
            if index < thresholds.DISTANCES_PER_STAGE:
                nearest = rows[_find_smallest(distances, thresholds.DISTANCE_CENTER_ROWS)]
                self._add_feature("distance", self._distance_weights, nearest.mean(axis=0) / _UNIT)
            if self._has_classes:
                classes = self._targets
                indices = neighbors.find_boundary_rows(anchor, distances, classes, n_neighbors)
                y = (classes[indices] == classes[anchor]).astype(np.float64)
            else:
                indices = _find_smallest(distances, n_neighbors)
                y = self._targets[indices, anchor % self._targets.shape[1]]
            systems.append(_build_ridge_system(rows[indices], y))
        directions = _solve_systems(np.array(systems))
        sparse_directions = _solve_systems(_keep_largest_terms(np.array(systems), directions))
        for weights in (*directions, *sparse_directions):
            self._add_feature("projection", weights, 0.0)
        directions = directions[directions.any(axis=1)]
        if len(directions):
            directions /= abs(directions).max(axis=1, keepdims=True)
            points = np.einsum("rc,dc->rd", rows, np.rint(directions * _UNIT))
            self._points = np.rint(points * (_UNIT / np.maximum(points.std(axis=0), 1)))

    def _add_feature(
        self,
        operation: Literal["projection", "distance"],
        weights: FloatArray,
        center: FloatArray | float,
    ) -> None:
        """Add a feature whose parameters refer to standardized values, unless it is trivial."""
        weights = weights / (abs(weights).max() or 1.0)
        shares = abs(weights) if operation == "projection" else weights * weights
        is_used = shares > _MIN_SHARE
        if np.count_nonzero(is_used) > 1:
            raw_center = self._centers + center * self._scales
            parameters = np.array([weights / self._scales, raw_center, shares])
            columns = tuple(np.compress(is_used, self._columns).tolist())
            self.features.append(DerivedFeature(operation, columns, parameters[:, is_used].copy()))


class _NeighborFinder:
    """Finds nearby rows among integer-valued `points` of shape (n_rows, n_dimensions)."""

    def __init__(self, points: FloatArray) -> None:
        self._points = np.ascontiguousarray(points.T)
        self._squared_norms = np.einsum("dr,dr->r", self._points, self._points)

    def compute_distances(self, row: int) -> FloatArray:
        """Return each row's squared distance from `row`, minus a constant."""
        return self._squared_norms - 2 * np.einsum("dr,d->r", self._points, self._points[:, row])

    def find_boundary_rows(
        self, anchor: int, distances: FloatArray, classes: IndexArray, n_neighbors: int
    ) -> IndexArray:
        """Return the rows of two classes that lie near `anchor` and its nearest other class."""
        is_anchor_class = classes == classes[anchor]
        opposite = int(np.where(is_anchor_class, np.inf, distances).argmin())
        indices = np.flatnonzero(is_anchor_class | (classes == classes[opposite]))
        # This sum orders the rows by their distance from the midpoint of the two.
        summed_distances = distances + self.compute_distances(opposite)
        return indices[_find_smallest(summed_distances[indices], n_neighbors)]


def _find_smallest(values: FloatArray, count: int) -> IndexArray:
    """Return the indices of the `count` smallest values, and of all that tie with the last one."""
    rank = min(count, len(values)) - 1
    return np.flatnonzero(values <= np.partition(values, rank)[rank])


def _standardize_columns(columns: list[FloatArray]) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return integers of shape (n_rows, n_columns), and each column's center and scale.

    A missing value becomes 0, as do all values of a column without a usable scale.
    """
    rows = np.zeros((len(columns[0]), len(columns)))
    centers, scales = np.zeros(len(columns)), np.ones(len(columns))
    for index, values in enumerate(columns):
        finite = np.sort(values[np.isfinite(values)])
        if not len(finite):
            continue
        n_trimmed = int(thresholds.SCALE_TRIM_FRACTION * len(finite))
        finite = finite.clip(finite[n_trimmed], finite[-1 - n_trimmed])
        with np.errstate(all="ignore"):
            center, scale = finite.mean(), finite.std()
            if finite[0] < finite[-1] and 0 < scale < np.inf:
                deviations = ((values - center) / scale).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
                rows[:, index] = np.rint(np.nan_to_num(deviations) * _UNIT)
                centers[index], scales[index] = center, scale
    return rows, centers, scales


def _build_ridge_system(rows: FloatArray, y: FloatArray) -> FloatArray:
    """Return the normal equations of a regression with an intercept, as an augmented matrix."""
    columns = np.vstack([rows.T, y])
    sums = columns.sum(axis=1)
    system = np.einsum("ir,jr->ij", columns[:-1], columns) - np.outer(sums[:-1], sums) / len(y)
    diagonal = np.diag_indices(len(system))
    system[diagonal] *= 1 + thresholds.RIDGE_RELATIVE_PENALTY
    system[diagonal] += thresholds.RIDGE_PENALTY_ROWS * _UNIT * _UNIT
    return system


def _keep_largest_terms(systems: FloatArray, solutions: FloatArray) -> FloatArray:
    """Change `systems` in place, so that all but the largest terms of `solutions` solve to 0."""
    term_counts = cycle(thresholds.SPARSE_PROJECTION_COLUMNS)
    for system, solution, n_terms in zip(systems, solutions, term_counts, strict=False):
        term_sizes = abs(solution) * np.sqrt(system.diagonal())
        omitted = np.argsort(-term_sizes, kind="stable")[n_terms:]
        system[omitted] = system[:, omitted] = 0
        system[omitted, omitted] = 1
    return systems


def _solve_systems(systems: FloatArray) -> FloatArray:
    """Solve positive definite augmented matrices of shape (n_systems, n, n + 1), in place.

    This is Gauss-Jordan elimination. Unlike LAPACK, it gives the same bits on every CPU.
    """
    for pivot in range(systems.shape[1]):
        pivot_rows = systems[:, pivot] / systems[:, pivot, pivot, None]
        systems -= systems[:, :, pivot, None] * pivot_rows[:, None]
        systems[:, pivot] = pivot_rows
    return systems[:, :, -1]
