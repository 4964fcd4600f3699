"""The trained `Model`, and the functions that load one or import one from another library.

Export and SHAP modules are imported inside the methods that use them, so that loading a model and
predicting with it imports nothing but NumPy.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._io.atomic_file import open_atomic
from boostcore._io.native.json_codec import is_encoded_exactly
from boostcore._io.native.model_file import (
    deserialize_model,
    read_model,
    serialize_model,
    write_model,
)
from boostcore._model.tree_model import RoundRange, TreeModel
from boostcore._pickle_migration import STATE_VERSION, upgrade_state
from boostcore._typing import FilePath, FloatArray

if TYPE_CHECKING:
    from boostcore._explain.tree_explainer import TreeExplainer


class Model(TreeModel):
    """A trained, immutable ensemble of trees, independent of the estimator that fitted it.

    Get one from a fitted estimator's `model_`, or from `load`, `from_lightgbm` or `from_xgboost`.
    Any number of threads may use it at once.

    A row's raw score for each output is `base` plus the values of the leaves that it reaches, and
    the terms of those that are linear. Depending on `combining`, that sum is divided by the number
    of rounds, or replaced by the weighted median of the leaf values. The inverse of `link` converts
    raw scores to predictions.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,) or None
        Class labels of a classifier.
    target_name : hashable or None
        Name of the training target.
    history : dict of str to ndarray
        Each metric's value after every trained round, including the rounds that early stopping
        removed.
    n_rounds : int
        Number of boosting rounds, or of trees in a forest.
    expected_value : float or ndarray of shape (n_outputs,)
        The base value of `shap_values`.
    base : tuple of float
        Initial raw score of each output.
    link : str
        Meaning of the raw scores: "identity", "log", "logit", "softmax", "half_logit" and
        "half_softmax" (half the raw scores of "logit" and "softmax"), "sorted" (quantiles) or
        "shares" (probabilities).
    combining : {"sum", "mean", "median"}
        How the trees' values are combined. The mean is over rounds, and the median is weighted.
    tree_weights : ndarray of shape (n_trees,) or None
        Weights of the median.
    trees_per_round : int
        Number of trees in each round.
    n_initial_trees : int
        Number of trees before the first round. They come from an `init_model` of another kind,
        such as a forest, and are included whenever `base` is.
    schema : Schema
        Names and encodings of the training columns, in an internal format.
    derived_features : tuple
        Functions of the columns that the trees also split on, in an internal format. Only
        `preset="best"` creates them. `to_frame` and `to_text` show their expressions.
    trees : TreeArrays
        The nodes, in an internal format. `to_frame` and `to_text` decode them.
    """

    def save(self, path: FilePath) -> None:
        """Write the model to a file that `load` reads. The file contains no pickle.

        Parameters
        ----------
        path : str or path-like
            Output file. An existing file is replaced atomically.

        Raises
        ------
        TypeError
            If the class labels have a type that the file format cannot store.
        """
        with open_atomic(path) as file:
            write_model(self, file)

    def shap_values(
        self,
        X: Any,
        *,
        rounds: RoundRange = None,
        n_jobs: int | None = None,
        verbose: int | str = "auto",
    ) -> FloatArray:
        """Compute each feature's contribution to the raw scores, by path-dependent TreeSHAP.

        A row's values and `expected_value` add up to its result of `predict_raw`. The value of a
        derived feature is divided among its columns, in fixed shares. Each term of the linear leaf
        that a row reaches is added to the value of the term's feature.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, dict or Dataset
            Rows to explain, as for `predict`.
        rounds : range or (start, stop), default=None
            Rounds to explain; None means all. See `expected_value_of`.
        n_jobs : int, default=None
            Maximum number of threads. None and -1 mean all usable cores.
        verbose : int or "auto", default="auto"
            With "auto", a long call shows a progress bar in a terminal or notebook. 0 disables it.

        Returns
        -------
        ndarray of shape (n_rows, n_features), or (n_rows, n_features, n_outputs)
            SHAP values, with the features in the order of the training columns. The third axis
            exists only for a model with several outputs.

        Raises
        ------
        ValueError
            If the model takes the weighted median of its trees.
        """
        return self._explainer.compute_shap_values(X, self._get_tree_range(rounds), n_jobs, verbose)

    @property
    def expected_value(self) -> FloatArray | float:
        """Mean raw score, weighted by the leaves' training weights; an array if several outputs."""
        return self.expected_value_of(None)

    def expected_value_of(self, rounds: RoundRange) -> FloatArray | float:
        """Return the base value that belongs to `shap_values(X, rounds=rounds)`.

        Parameters
        ----------
        rounds : range, (start, stop) or None
            Rounds to include; None means all.

        Returns
        -------
        float, or ndarray of shape (n_outputs,) with several outputs
            Mean raw score of those rounds, weighted by the leaves' training weights.

        Raises
        ------
        ValueError
            If the model takes the weighted median of its trees.
        """
        return self._explainer.compute_expected_value(self._get_tree_range(rounds))

    def to_lightgbm(self, path: FilePath) -> None:
        """Export the model in LightGBM's text format.

        LightGBM needs the columns in training order, with text columns as pandas categories.

        Parameters
        ----------
        path : str or path-like
            Output file. An existing file is replaced atomically.

        Raises
        ------
        ValueError
            If LightGBM cannot represent the model or one of its columns.
        """
        from boostcore._io.converters.lightgbm_writer import format_lightgbm_model

        text = format_lightgbm_model(self)
        with open_atomic(path) as file:
            file.write(text.encode())

    def to_onnx(self, path: FilePath, dtype: Any = None) -> None:
        """Export the model as an ONNX graph. This requires the `onnx` extra.

        The input is one matrix "X" or, if any column holds text, one input of shape (n_rows, 1)
        per feature. The outputs are "prediction" and, if the model has them, "probabilities".

        Parameters
        ----------
        path : str or path-like
            Output file. An existing file is replaced atomically.
        dtype : float32, float64 or None, default=None
            Type of the numeric inputs. None means float32, unless a feature that the trees use
            has a bin too narrow to contain any float32 value.

        Raises
        ------
        ValueError
            If `dtype` is invalid, or ONNX cannot represent the model or one of its columns.
        """
        from boostcore._io.converters.onnx_writer import build_onnx_model

        onnx_model = build_onnx_model(self, dtype)
        with open_atomic(path) as file:
            file.write(onnx_model.SerializeToString())

    def to_frame(self) -> Any:
        """Return the nodes of all trees as a table. This requires pandas.

        Returns
        -------
        pandas.DataFrame
            One row per node, with the columns "tree", "node", "depth" and "cover" (training
            weight). A split also has "feature", "threshold" or "categories" (the values that go
            left), "left", "right", "missing" (the child of missing values) and "gain". A leaf has
            "value", and "output", the first output that it adds to. A model with linear leaves also
            has "terms": for each leaf, a tuple with one dict per term.
        """
        from boostcore._io.converters.model_dump import build_node_frame

        return build_node_frame(self)

    def to_text(self, tree: int = 0) -> str:
        """Return one tree as indented rules.

        Parameters
        ----------
        tree : int, default=0
            Index of the tree.

        Returns
        -------
        str
            One line per branch, with the value and cover of each leaf.

        Raises
        ------
        ValueError
            If `tree` is out of range.
        """
        from boostcore._io.converters.model_dump import format_tree

        return format_tree(self, tree)

    @cached_property
    def _explainer(self) -> TreeExplainer:
        from boostcore._explain.tree_explainer import TreeExplainer

        return TreeExplainer(self)

    def __getstate__(self) -> dict[str, Any]:
        model, object_classes = self, None
        classes = self.classes
        if classes is not None and classes.dtype == object and not is_encoded_exactly(classes):
            # A pickle must preserve labels of any type. The file gets their indices instead.
            model, object_classes = replace(self, classes=np.arange(len(classes))), classes
        return {
            "state_version": STATE_VERSION,
            "model_file": serialize_model(model),
            "object_classes": object_classes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(self, state)
        fields = deserialize_model(state["model_file"])
        if state["object_classes"] is not None:
            fields["classes"] = state["object_classes"]
        TreeModel.__init__(self, **fields)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # the model is immutable


def load(path: FilePath) -> Model:
    """Load a model from a file that `Model.save`, an estimator or a `Checkpoint` wrote.

    The entire file is validated, and no code in it is executed.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    Model
        The saved model.

    Raises
    ------
    ValueError
        If the file is corrupt, truncated, or in a newer format than this release reads.
    """
    fields, _ = read_model(path)
    return Model(**fields)


def from_lightgbm(source: Any, *, like: Any = None) -> Model:
    """Import a LightGBM model.

    Parameters
    ----------
    source : fitted LightGBM estimator, lightgbm.Booster, str or path-like
        The model, or the path of its text file. Reading a file does not require LightGBM.
    like : pandas.DataFrame, default=None
        Any rows of the training frame. LightGBM stores the categories of a frame, but not which
        columns they belong to; `like` is needed only if that is ambiguous.

    Returns
    -------
    Model
        A model with the same predictions.

    Raises
    ------
    TypeError
        If `source` has another type.
    ValueError
        If the file is corrupt, the model uses an unsupported option, or `like` is needed.
    """
    from boostcore._io.converters.lightgbm_reader import read_lightgbm

    return Model(**read_lightgbm(source, like))


def from_xgboost(source: Any) -> Model:
    """Import an XGBoost model.

    As in XGBoost, an estimator or its file stops at the best iteration, and a booster does not.

    Parameters
    ----------
    source : fitted XGBoost estimator, xgboost.Booster, str or path-like
        The model, or the path of its JSON or UBJSON file. Reading a file does not require XGBoost.

    Returns
    -------
    Model
        A model whose predictions agree with XGBoost's to single precision.

    Raises
    ------
    TypeError
        If `source` has another type.
    ValueError
        If the file is corrupt, or the model uses an unsupported booster or objective.
    """
    from boostcore._io.converters.xgboost_reader import read_xgboost

    return Model(**read_xgboost(source))


def _unpickle(data: bytes, classes: NDArray[Any] | None = None) -> Model:
    """Restore a model from a pickle without a state version.

    Pickles written by released versions refer to this function, so its module, name and signature
    must not change. `data` is a model file, and `classes` replaces its labels.
    """
    model = Model(**deserialize_model(data))
    return model if classes is None else replace(model, classes=classes)
