from boostcore._model.kernels.ensemble_view import EnsembleView

MAX_COMPILED_TREE_LEAVES: int

class CompiledTrees:
    def __init__(self, ensemble: EnsembleView) -> None: ...
