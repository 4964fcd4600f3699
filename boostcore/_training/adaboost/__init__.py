"""AdaBoost training: SAMME (discrete), SAMME.R (real) and AdaBoost.R2.

Each round fits a weak learner to the current sample weights, computes its weighted error and its
estimator weight (alpha), and updates the sample weights.

- `trainer`: the entry point, from `FitInputs` to a fitted ensemble.
- `params`: `AdaBoostParams`.
- `learner`: one round, and the errors of the ensemble.
- `algorithms`: the formulas of the three variants.
- `weak_learners`: fits boostcore's trees, or external estimators.
- `leaf_assignments`: the leaf of each row in the current weak learner.
- `sample_weights`: the sample weights and their updates.
- `class_scores`: the cumulative class scores and the misclassification rate.
- `external_ensemble`: prediction with boosted external estimators.
- `kernels`: the vectorized loops over a block of rows.
"""
