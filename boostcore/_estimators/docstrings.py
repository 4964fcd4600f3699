"""numpydoc entries that the class docstrings of several estimators share.

The entries are not indented, and have no leading or trailing newline.
"""

CLASSIFICATION_CRITERION = """\
criterion : {"gini", "entropy", "log_loss", "error"}, default="gini"
    The impurity measure. "log_loss" is the same as "entropy", and "error" is the weighted
    misclassification rate."""

REGRESSION_CRITERION = """\
criterion : {"squared_error"}, default="squared_error"
    The impurity measure."""

TREE_GROWTH_PARAMS = """\
max_depth : int or None, default=None
    Maximum number of splits from the root to a leaf. None means no limit.
min_samples_split : int or float, default=2
    Minimum number of rows in a node that is split. A float is a fraction of all rows.
min_samples_leaf : int or float, default=1
    Minimum number of rows in a leaf. A float is a fraction of all rows.
min_weight_fraction_leaf : float, default=0.0
    Minimum fraction of the total sample weight in a leaf.
max_leaf_nodes : int or None, default=None
    Maximum number of leaves. With a limit, trees grow best-first.
min_impurity_decrease : float, default=0.0
    Minimum decrease of the tree's weighted impurity for a split. At 0, splits without gain are
    made too, so a tree can learn XOR.
ccp_alpha : float, default=0.0
    Cost-complexity pruning: a subtree is removed unless it decreases the impurity by more than
    this value per added leaf."""

BINNING_PARAMS = """\
max_bins : int or "auto", default="auto"
    Maximum number of bins of a numerical feature, up to 65,535. "auto" is 255, or the value of
    a `Dataset`.
categorical_features : "from_dtype", array-like or None, default="from_dtype"
    The names, indices or boolean mask of the columns that are split by sets of categories.
    Text columns are always categorical."""

META_BINNING_PARAMS = """\
max_bins : int or "auto", default="auto"
    Maximum number of bins of a numerical feature. "auto" uses the value of `estimator`. It
    applies only to boostcore's trees.
categorical_features : "from_dtype", array-like or None, default="from_dtype"
    The names, indices or boolean mask of the categorical columns. "from_dtype" uses the value
    of `estimator`. It applies only to boostcore's trees."""

BAGGING_PARAMS = """\
oob_score : bool or callable, default=False
    Whether to predict and score each row with the estimators whose bags lack it. The score is
    the accuracy or R², or the result of a callable `metric(y_true, y_pred)`. It is weighted by
    `sample_weight`, and not by class weights.
warm_start : bool, default=False
    Whether `fit` keeps the fitted estimators, and adds more up to `n_estimators`.
random_state : int, RandomState or None, default=0
    Seeds the bags and the base estimators.
verbose : int or "auto", default="auto"
    An integer prints a line after every `verbose` estimators; 0 prints nothing. "auto" shows a
    progress bar in a terminal or notebook after two seconds."""

N_THREADS_PARAM = """\
n_jobs : int or None, default=None
    Maximum number of threads. None means all usable cores."""

N_JOBS_PARAM = """\
n_jobs : int or None, default=None
    Maximum number of threads for boostcore's estimators, and of processes for other estimators.
    None means all usable cores."""

CLASS_ATTRIBUTES = """\
classes_ : ndarray of shape (n_classes,)
    The class labels.
n_classes_ : int
    The number of classes."""

INPUT_ATTRIBUTES = """\
n_features_in_ : int
    The number of features in `fit`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The column names in `fit`. Defined only if they are all strings."""

MODEL_ATTRIBUTES = f"""\
feature_importances_ : ndarray of shape (n_features_in_,)
    Each feature's fraction of the total split gain. `model_.importances` has other measures.
n_outputs_ : int
    The number of targets; 1 for a classifier.
{INPUT_ATTRIBUTES}"""

META_ENSEMBLE_ATTRIBUTES = """\
model_ : Model
    The fitted trees. Defined only if the base estimator is a boostcore tree.
estimator_ : estimator
    An unfitted clone of the base estimator.
estimators_ : tuple of estimators
    The fitted base estimators."""

_BAGGING_ATTRIBUTES = f"""\
{META_ENSEMBLE_ATTRIBUTES}
estimators_samples_ : list of ndarray
    The row indices of each estimator's bag, with repeats.
estimators_features_ : list of ndarray
    The feature indices of each estimator's bag, with repeats.
{MODEL_ATTRIBUTES}
oob_score_ : float
    The out-of-bag score, weighted by `sample_weight`. It requires `oob_score`.
estimator_oob_scores_ : ndarray of shape (n_estimators,)
    Each estimator's score on its own out-of-bag rows. It requires `oob_score`."""

BAGGING_CLASSIFIER_ATTRIBUTES = f"""\
{_BAGGING_ATTRIBUTES}
oob_decision_function_ : ndarray of shape (n_rows, n_classes)
    The out-of-bag class probabilities. A row that is in every bag or has weight 0 is NaN, and
    is not scored. It requires `oob_score`.
{CLASS_ATTRIBUTES}"""

BAGGING_REGRESSOR_ATTRIBUTES = f"""\
{_BAGGING_ATTRIBUTES}
oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
    The out-of-bag predictions. A row that is in every bag or has weight 0 is NaN, and is not
    scored. It requires `oob_score`."""

NAMED_ESTIMATOR_ATTRIBUTES = f"""\
estimators_ : list of estimators
    The fitted base estimators that are not dropped.
named_estimators_ : Bunch
    The fitted base estimators, or "drop", by name.
{INPUT_ATTRIBUTES}"""


def format_max_features(default: str) -> str:
    """Return the entry of the trees' `max_features`, whose default differs between estimators."""
    return f"""\
max_features : int, float, {{"sqrt", "log2"}} or None, default={default}
    The number or fraction of the features that are sampled at each node. None means all. More
    are sampled if none of them can split the node."""
