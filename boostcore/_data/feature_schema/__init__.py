"""The types and names of the training columns, which also determine how later tables are read.

- `feature_info`: `FeatureInfo` infers the type of one column, and encodes columns as numbers.
- `schema`: `Schema` holds all features, and locates them among the columns of another table.
- `large_integers`: keeps integers distinct that float64 would round together.
- `type_samples`: type inference for a column that is read in batches.
"""
