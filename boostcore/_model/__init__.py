"""Trained tree ensembles: their storage, and prediction from them.

Nothing here depends on how a model was trained. The public `boostcore.Model` adds files, export
and SHAP values to `TreeModel`.

- `tree_model`: `TreeModel`, the prediction methods and the choice of a prediction path.
- `tree_arrays`: `TreeArrays`, the flat arrays that store the nodes of all trees.
- `linear_terms`: `LinearTerms`, the slopes of linear leaves.
- `tree_merging`: concatenation and interleaving of `TreeArrays`, for warm starts and folds.
- `model_averaging`: the weighted average of several models, as one model.
- `predictor`: `Predictor`, which divides any input into batches and runs the kernels on threads.
- `small_batch`: `SmallBatchPredictor`, the low-latency path for small arrays and dicts.
- `output_transform`: `OutputTransform`, from raw scores to values, labels and probabilities.
- `kernels`: the loops that route rows through trees.

A row reaches its leaves in one of three ways: compiled SIMD instructions for trees of up to 256
leaves, the general traversal of `boostcore._kernels.traversal` for larger trees, or a compact node
table for a few rows. All three add the same leaf values in the same order, so their results are
bit for bit equal.
"""
