"""Select the validation method of a fit, and split the rows for it.

- `planner`: selects a `ValidationPlan` from the parameters and the data.
- `plan`: the types of plan, and how each one splits the training data.
- `holdout`: one split into training and validation rows.
- `kfold`: the fold assignment of the auto preset.
- `cv_splitter`: the folds of a scikit-learn `cv` argument, for `cross_validate` and stacking.
- `duplicates`: finds duplicate rows, which every random split keeps on one side.
"""
