from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._tree.gradient.learner import GradientTreeLearner
from boostcore._tree.histogram.tree_buffer import TreeBuffer

class RoundRunner:
    def __init__(
        self,
        train_scores: ScoreUpdater,
        tree_learners: list[GradientTreeLearner],
        n_trees: int,
        seed: int,
    ) -> None: ...
    def grow_trees(self, round_index: int, learning_rate: float) -> list[TreeBuffer]: ...
    def add_last_round(self, score_updater: ScoreUpdater, columns: BinnedColumns) -> None: ...
