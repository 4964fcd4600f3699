"""Reading and writing files.

- `native`: boostcore's own model and dataset files.
- `converters`: import from LightGBM and XGBoost; export to LightGBM, ONNX, text and data frames.
- `tables`: CSV and Parquet data, for the command line.

These sub-packages use the following modules, which never import them:

- `atomic_file`: replaces a file only once the new content is complete.
- `model_validation`, `node_validation`: check a loaded model before any kernel reads it.
"""
