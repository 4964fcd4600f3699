"""Training of stacking ensembles, and the input handling that voting shares with it.

A stack is a sequence of *layers* of estimators. Each layer's held-out predictions, the
*meta-features*, are the input of the next. A stack of more than two layers is built recursively:
its final estimator is a stack of the remaining layers.

- `trainer`: the entry point, which fits the first layer and then the final estimator.
- `layers`: fits one layer, and computes its meta-features.
- `stack_folds`: the cross-validation folds or the holdout split of a layer.
- `shared_dataset`: one validated, and if possible binned, copy of the input for all estimators.
- `class_weights`: converts `class_weight` from labels to class indices.
"""
