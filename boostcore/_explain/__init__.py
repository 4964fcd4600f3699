"""SHAP values of a trained model, by exact path-dependent TreeSHAP.

- `tree_explainer`: `TreeExplainer`, which prepares the kernel and runs it on batches of rows.
- `path_statistics`: the quantities that do not depend on the rows, such as the expected value.
- `kernels.tree_shap`: the algorithm itself.
"""
