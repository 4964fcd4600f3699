"""Derived features: functions of a row's columns, which trees split on like further columns.

A *tree feature* is a column of the user's table or a derived feature. Derived feature i has the
tree feature index `n_columns + i`.

- `derived_feature`: `DerivedFeature`, the definition of one feature.
- `feature_selection`: `FeatureSelection`, which reads and bins some tree features of a table.
- `evaluation`: the compiled evaluation of the features, for training and prediction.
"""
