"""Leave every row out of some bags, even one that random sampling would put into all of them.

A *unit* is a row together with its duplicates, or one of the user's groups. A row is out of bag
only if its whole unit is. A *heavy* unit has so much weight that this would rarely happen, as with
the rare class of a balanced forest. It is therefore excluded from one in every `period` bags.

If single rows are heavy, the other units are excluded equally often. Fully grown trees respond to
which rows a bag has rather than to their counts, so excluding only the heavy rows would weaken
the effect of the weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.hashing import hash_with_seed
from boostcore._thresholds.model import BAG_EXCLUSION_PERIOD, BAG_MAX_EXPECTED_UNIT_DRAWS
from boostcore._training.kernels.resample import derive_child_seed
from boostcore._typing import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class RowExclusion:
    """The schedule by which units are excluded from bags.

    The units are sorted by weight and divided into blocks of `period`. Each bag excludes one unit
    of each block, so all bags lose about the same part of each class. Each block has a random
    phase, which changes after every `period` bags.
    """

    period: int
    unit_ranks: NDArray[np.int32]  # of each row's unit in that order; -1 if it is never excluded

    @classmethod
    def from_weights(
        cls, integer_weights: FloatArray | None, unit_ids: IndexArray, n_draws: float
    ) -> Self | None:
        """Return the schedule for bootstrap samples of `n_draws` rows, or None if unnecessary."""
        weights = np.ones(len(unit_ids)) if integer_weights is None else integer_weights
        unit_weights = np.bincount(unit_ids, weights)
        max_weight = BAG_MAX_EXPECTED_UNIT_DRAWS * weights.sum() / n_draws
        min_weight = 0 if weights.max() > max_weight else max_weight
        units = np.flatnonzero(unit_weights > min_weight)
        if not len(units):
            return None
        ranks = np.full(len(unit_weights), -1, np.int32)
        ranks[units[np.argsort(unit_weights[units], kind="stable")]] = np.arange(len(units))
        return cls(period=BAG_EXCLUSION_PERIOD, unit_ranks=ranks[unit_ids])

    def to_state(self) -> dict[str, Any]:
        """Return the pickle state, which holds only built-in types and arrays."""
        return {"period": self.period, "unit_ranks": self.unit_ranks}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`."""
        return cls(period=state["period"], unit_ranks=state["unit_ranks"])

    def compute_mask(self, estimator_index: int, seed: int) -> BoolArray:
        """Mark the rows that are excluded from the bag of an estimator."""
        cycle, step = divmod(estimator_index, self.period)
        blocks = np.arange(self.unit_ranks.max() // self.period + 1)
        phases = hash_with_seed(blocks, derive_child_seed(seed, cycle)) % self.period
        # The extra last element is the one that rank -1 selects.
        is_excluded = np.zeros(len(blocks) * self.period + 1, bool)
        is_excluded[blocks * self.period + (phases.astype(np.intp) + step) % self.period] = True
        return is_excluded[self.unit_ranks]
