"""The losses of gradient boosting, their gradients, and the validation metrics.

A *raw score* is a prediction before the inverse link function. An *output* is one raw score per
row: a class of a multiclass model, a target, or a quantile. The *target unit* is the power of two
by which regression targets are divided during training.

- `config`: the loss parameters of an estimator.
- `losses`: `Loss`, which resolves those parameters against the training targets.
- `base_score`: the constant raw scores from which boosting starts.
- `score_updater`: holds a dataset's raw scores, and computes their loss and gradients each round.
- `stateful_losses`: its subclasses for ranking, adaptive Huber and custom losses, and its factory.
- `queries`, `ranking`: NDCG and LambdaMART gradients in training; the NDCG of a fitted ranker.
- `metrics`: the other validation metrics.
- `kernels`: the per-row loops.
"""
