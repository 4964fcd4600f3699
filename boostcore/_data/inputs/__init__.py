"""Validate the user's X, y and sample weights, and convert them to uniform representations.

The feature matrix X:

- `adapt_input`: the entry point, which selects the adapter for the type of X.
- `arrays`, `dataframes`, `sparse`: the adapters. Each returns a `ColumnView`.
- `column_view`: `ColumnView`, which reads X one column at a time.
- `columns`: the representations of a single column.
- `datetimes`: conversion of timestamps and durations to seconds.

The other per-row arguments:

- `targets`: y and `offset`; class labels.
- `weights`: `sample_weight`.
- `groups`: `groups` and `qid`.
"""
