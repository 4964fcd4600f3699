from boostcore._training.adaboost.leaf_assignments import LeafAssignments
from boostcore._typing import FloatArray

class ClassScores:
    def __init__(
        self, assignments: LeafAssignments, weights: FloatArray | None, n_classes: int
    ) -> None: ...
    def add_weak_learner(self) -> float: ...
