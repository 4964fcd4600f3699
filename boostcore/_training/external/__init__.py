"""Support for external estimators, which AdaBoost, bagging, voting and stacking share.

An *external estimator* is a base estimator that the ensemble uses only through the scikit-learn
interface. In AdaBoost and bagging that is anything but boostcore's own two decision tree classes,
which are trained on one shared binned matrix and merged into one `Model`.

- `base_estimators`: seeding, `sample_weight` support and the alignment of classes.
- `ensemble`: the base class of fitted ensembles of external estimators.
- `groups`: passes `groups` to the estimators that take them.
- `parallel`: runs independent fits sequentially or in joblib's worker processes.
"""
