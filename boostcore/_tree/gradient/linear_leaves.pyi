from boostcore._data.binning.kernels.bin_mapper import BinnedColumns
from boostcore._data.binning.raw_values import RawValues
from boostcore._data.inputs.weights import SampleWeights
from boostcore._loss.score_updater import ScoreUpdater
from boostcore._tree.growth.config import GradientTreeConfig
from boostcore._tree.histogram.tree_buffer import TreeBuffer
from boostcore._typing import FloatArray

class LinearLeafFitter:
    def __init__(
        self,
        train_scores: ScoreUpdater,
        columns: BinnedColumns,
        raw_values: RawValues,
        weights: SampleWeights,
        config: GradientTreeConfig,
    ) -> None: ...
    def fit_tree(
        self, tree: TreeBuffer, output: int, learning_rate: float
    ) -> tuple[bytes, bytes]: ...
    def add_last_tree(
        self, scores: FloatArray, columns: BinnedColumns, raw_values: FloatArray
    ) -> None: ...
