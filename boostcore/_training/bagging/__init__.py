"""Training of bagging ensembles, random forests and extra-trees.

A *bag* is the random sample of rows and features on which one estimator is fitted. A forest is
bagging of trees that also sample features at each node.

- `trainer`: the entry point, from `FitInputs` to a `BaggingState`; warm starts.
- `params`: `BaggingParams`.
- `bag_sampler`: generates each estimator's bag from a seed.
- `row_exclusion`: leaves heavily weighted and duplicate rows out of some bags.
- `forest`: grows boostcore's trees in parallel.
- `external_ensemble`: fits and predicts with external estimators.
- `out_of_bag`: out-of-bag predictions and scores.
"""
