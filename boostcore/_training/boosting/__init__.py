"""Gradient boosting. `trainer.BoostingTrainer` runs these steps, in this order:

1. `params`: the estimator's parameters, which may be "auto". For a warm start, `resume_state`
   fills in the values that the previous fit used.
2. `problem`: prepares the training data and the loss. `warm_start` converts an initial model.
3. `validation.planner` selects the validation plan. Without early stopping, `pilot` estimates how
   long the fit can train before it overfits.
4. `config`: resolves the parameters by the rules of `auto_preset`. It then derives the tree
   configuration of each split, with the feature constraints from `constraints`.
5. `learner`: trains one model. `round_runner` grows the trees of a round, `evaluator` computes
   the validation metrics that `scoring` selects, and `target_encoding` encodes high-cardinality
   features. `linear_leaves` adds linear terms to the trees. `fold_ensemble` trains one learner per
   fold.
6. `calibration`: shifts the base score of the final model, for quantiles and log links.

`class_balance` adapts early stopping and the base score to weights that favor a rare class, by
means of `intercept_search`. `offset_lookup` finds the offsets of the rows that a scorer predicts.
`cross_validation` runs the same steps for `cross_validate`. `worker_inputs` assembles one worker's
inputs for a distributed fit. `data_hash` lets a continued fit recognize the previous fit's data.
"""
