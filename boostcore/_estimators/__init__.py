"""The base classes of the public estimators: scikit-learn's interface on top of `_training`.

An estimator validates its parameters into a typed object, calls one trainer, and exposes the
result. This package imports no public estimator module.

- `base`: parameter handling, the pickle state, and prediction with a fitted model.
- `gradient_boosting`: warm starts, callbacks and offsets of the gradient boosting estimators.
- `meta_ensemble`: ensembles of clones of one base estimator (AdaBoost, bagging and forests).
- `bagging`: warm starts and the out-of-bag attributes of bagging and forests.
- `heterogeneous_ensemble`: ensembles of different, named estimators (voting and stacking).
- `param_validation`: the allowed values of each parameter.
- `param_hints`: the error messages for other libraries' parameter names.
- `docstrings`: the docstring sections that several estimators share.
"""
