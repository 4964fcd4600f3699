"""Conversion between boostcore models and other formats.

Import: a reader parses a file to `ImportedTrees`, which `tree_import` converts to `TreeArrays`.

- `lightgbm_reader`, `xgboost_reader`: the two readers.
- `ubjson`: a parser of XGBoost's binary format.
- `tree_import`: renumbers the nodes, and derives bin edges from their raw thresholds.

Export: `decoded_nodes` converts `TreeArrays` to node objects, which a writer formats.

- `decoded_nodes`: splits and leaves with raw thresholds and categories in place of bins.
- `lightgbm_writer`, `onnx_writer`: the two writers.
- `category_thresholds`: rewrites large categorical splits as threshold splits, for ONNX.
- `model_dump`: a data frame of all nodes, and one tree as text.

`lightgbm_format` has the constants that LightGBM's reader and writer share, and `lightgbm_linear`
their conversions of linear trees.
"""
