"""Training: from the arguments of `fit` to a fitted model.

Every estimator passes its arguments through the same two steps (voting and stacking leave the
second to their base estimators):

- `fit_inputs`: the arguments as passed (`FitInputs`), and their validation.
- `training_data`: binning, and encoding of the targets and weights (`TrainingData`).

The sub-packages train one family of ensembles each (`boosting`, `adaboost`, `bagging`,
`stacking`), `portfolio` averages several models of `boosting`, and `single_tree` trains a decision
tree. They share:

- `validation`: selects the validation method, and splits the rows.
- `training_loop`: the loop over boosting rounds, with early stopping.
- `deadline`: ends that loop at `time_limit`.
- `callbacks`: connects that loop to scikit-learn's callbacks.
- `tree_params`: `TreeParams`, the parameters of a decision tree, alone or in an ensemble.
- `tree_config`: converts estimator parameters to the limits of the tree grower.
- `tree_collector`, `leaf_transforms`: turn grown trees into the arrays of a model.
- `external`, `ensemble_predictor`: base estimators from other libraries, and the interface that
  ensembles of them have in common with `Model`.
- `seeds`, `kernels`: random seeds, and compiled row sampling.
- `bootstrap`: the row order and the size of bootstrap samples.
- `outliers`: detects extreme values in a regression target.
- `evaluation`: summary metrics of a fitted model.
"""
