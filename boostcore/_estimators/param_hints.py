"""Error messages that name boostcore's equivalent of another library's parameter.

The names of LightGBM, XGBoost, CatBoost and scikit-learn are never accepted as aliases.
"""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import wraps
from inspect import signature
from typing import Any, cast

# For each boostcore name, the names in other libraries, separated by spaces.
_FOREIGN_NAMES = {
    "n_estimators": "num_boost_round num_iterations num_round num_trees n_iter max_iter iterations",
    "learning_rate": "eta shrinkage_rate",
    "max_leaf_nodes": "num_leaves max_leaves",
    "max_depth": "depth",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "gamma min_split_loss min_gain_to_split min_impurity_decrease",
    "l1_regularization": "reg_alpha lambda_l1",
    "l2_regularization": "reg_lambda lambda lambda_l2 l2_leaf_reg",
    "subsample": "bagging_fraction",
    "max_features": "colsample_bynode feature_fraction_bynode colsample_bylevel rsm",
    "max_features_per_tree": "colsample_bytree feature_fraction",
    "max_bins": "max_bin border_count",
    "categorical_features": "categorical_feature cat_features",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "vector_leaves": "multi_strategy",
    "linear_leaves": "linear_tree",
    "class_weight": "scale_pos_weight is_unbalance class_weights auto_class_weights",
    "loss": "objective loss_function",
    "quantile": "quantile_alpha",
    "huber_delta": "huber_slope",
    "tweedie_power": "tweedie_variance_power",
    "ndcg_at": "eval_at lambdarank_truncation_level",
    "scoring": "metric eval_metric",
    "n_iter_no_change": "early_stopping_rounds early_stopping_round od_wait",
    "tol": "early_stopping_min_delta",
    "estimator": "base_estimator",
    "n_jobs": "nthread num_threads thread_count",
    "random_state": "seed random_seed",
    "verbose": "verbosity silent verbose_eval",
    "X_val": "eval_set eval_X valid_sets evals",
    "y_val": "eval_y",
    "sample_weight": "weight",
    "sample_weight_val": "eval_sample_weight sample_weight_eval_set",
    "offset": "init_score base_margin baseline",
    "offset_val": "eval_init_score base_margin_eval_set",
    "qid": "group group_id",
    "qid_val": "eval_group eval_qid",
    "init_model": "xgb_model init",
}
EQUIVALENT_NAMES = {
    foreign_name: name
    for name, foreign_names in _FOREIGN_NAMES.items()
    for foreign_name in foreign_names.split()
}
# Hints for the names that have no single equivalent.
_HINTS = {
    "alpha": "Use quantile or huber_delta for those losses, or l1_regularization for a penalty.",
    "callbacks": "Call set_callbacks, or set n_iter_no_change to stop early.",
    **dict.fromkeys(
        [
            "enable_categorical",
            "tree_method",
            "grow_policy",
            "subsample_freq",
            "bagging_freq",
            "num_class",
            "subsample_for_bin",
            "force_row_wise",
            "force_col_wise",
        ],
        "Leave it out; it is not needed.",
    ),
    **dict.fromkeys(
        ["boosting_type", "booster", "device", "task_type"],
        "Leave it out; only tree boosting on the CPU is supported.",
    ),
}


def _format_hint(name: str, init_names: Collection[str], fit_names: Collection[str]) -> str:
    equivalent_name = EQUIVALENT_NAMES.get(name, name)
    if equivalent_name in init_names:
        return f"Use {equivalent_name}, a parameter of the estimator."
    if equivalent_name in fit_names:
        return f"Use {equivalent_name}, an argument of fit."
    if name in _HINTS:
        return _HINTS[name]
    if similar_names := get_close_matches(name, [*init_names, *fit_names], n=1, cutoff=0.8):
        return f"Did you mean {similar_names[0]}?"
    return f"Its parameters are {', '.join(init_names)}."


def format_unknown_param_error(
    estimator_class: type, names: Iterable[str], valid_names: Collection[str], suffix: str = ""
) -> str | None:
    """Return the message for the first of `names` that is not valid, or None if all are.

    `suffix` follows the class name in the message, such as ".fit".
    """
    for name in names:
        if name not in valid_names:
            init_names, fit_names = (
                list(signature(getattr(estimator_class, method_name)).parameters)[1:]
                for method_name in ("__init__", "fit")
            )
            hint = _format_hint(name, init_names, fit_names)
            return f"{estimator_class.__name__}{suffix} has no parameter {name!r}. {hint}"
    return None


def check_param_names[MethodT: Callable[..., Any]](method: MethodT) -> MethodT:
    """Decorate `__init__` or `fit`, so that the TypeError for an unknown keyword has a hint.

    A method with `**kwargs` has no unknown keywords, and is returned unchanged.
    """
    parameters = signature(method).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return method
    suffix = ".fit" if method.__name__ == "fit" else ""

    @wraps(method)
    def call_with_check(self: Any, *args: Any, **kwargs: Any) -> Any:
        if message := format_unknown_param_error(type(self), kwargs, parameters, suffix):
            raise TypeError(message)
        return method(self, *args, **kwargs)

    return cast(MethodT, call_with_check)
