"""The three AdaBoost variants: their estimator weights, leaf values and sample weight updates.

The *estimator weight*, alpha, is a weak learner's contribution to the ensemble. The classifiers
write it into the leaf values, so their ensemble is a sum of trees. `docs/adaboost.md` has the
formulas.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, override

from boostcore._kernels.link import log
from boostcore._thresholds.model import (
    ADABOOST_CHANCE_ERROR_TOLERANCE,
    ADABOOST_MAX_STEP_HALVINGS,
    ADABOOST_SMOOTHING_ROWS,
)
from boostcore._training.adaboost.kernels.reweight import R2Loss
from boostcore._training.adaboost.sample_weights import BoostingWeights
from boostcore._training.leaf_transforms import (
    normalize_gains,
    scale_leaf_values,
    set_log_odds_leaves,
    set_vote_leaves,
)
from boostcore._tree.histogram.tree_buffer import TreeBuffer

type AdaBoostAlgorithm = Samme | AdaBoostR2


class RoundResult(NamedTuple):
    """The result of a round whose weak learner is accepted."""

    error: float  # weighted error rate, or mean loss, of the weak learner
    alpha: float
    log_normalizer: float  # log(Z); see `sample_weights`
    is_last: bool  # whether training must stop after this round


@dataclass(frozen=True, slots=True, kw_only=True)
class Samme:
    """Discrete AdaBoost (SAMME, Zhu et al. 2009): each leaf votes for one class."""

    uses_probabilities: ClassVar[bool] = False

    learning_rate: float
    n_classes: int
    n_effective_rows: float  # a row of integer weight k counts as k rows

    @property
    def link(self) -> str:
        return "half_logit" if self.n_classes == 2 else "half_softmax"

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def boost_round(
        self, tree: TreeBuffer, weights: BoostingWeights, cumulative_alpha: float
    ) -> RoundResult | None:
        """Rewrite the leaves of `tree` and update `weights`, or return None to reject the tree.

        `cumulative_alpha` is the sum over the previous rounds, so it is 0 in the first round.
        """
        error, chance_error = weights.compute_error_rate(), 1 - 1 / self.n_classes
        if error >= chance_error - ADABOOST_CHANCE_ERROR_TOLERANCE:
            if cumulative_alpha:
                return None
            raise ValueError(
                f"The first weak learner is no better than chance: its weighted error is "
                f"{error:.3g} with {self.n_classes} classes. Use a stronger one, such as "
                "estimator=DecisionTreeClassifier(max_depth=3), or more informative features."
            )
        if error:
            return self._boost_imperfect_learner(tree, weights, error)
        # The alpha of a perfect learner would be infinite. It gets that of a smoothed error,
        # plus the sum of all previous ones, so that it decides every prediction.
        smoothed_error = ADABOOST_SMOOTHING_ROWS / (self.n_effective_rows + 1)
        alpha = cumulative_alpha + self._compute_alpha(smoothed_error)
        return self._boost_votes(tree, weights, 0, alpha)

    def transform_leaves(self, tree: TreeBuffer, error: float, alpha: float) -> None:
        """Repeat the rewrite of `boost_round` on an external estimator's new predictions."""
        set_vote_leaves(tree, alpha, self.n_classes == 2)

    def _compute_alpha(self, error: float) -> float:
        return log((1 - error) / error * (self.n_classes - 1)) / 2

    def _boost_imperfect_learner(
        self, tree: TreeBuffer, weights: BoostingWeights, error: float
    ) -> RoundResult:
        alpha = self.learning_rate * self._compute_alpha(error)
        return self._boost_votes(tree, weights, error, alpha)

    def _boost_votes(
        self, tree: TreeBuffer, weights: BoostingWeights, error: float, alpha: float
    ) -> RoundResult:
        set_vote_leaves(tree, alpha, self.n_classes == 2)
        normalize_gains(tree, alpha)
        log_normalizer = weights.update_by_errors(alpha, error)
        return RoundResult(error, alpha, log_normalizer, is_last=error == 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class SammeR(Samme):
    """Real AdaBoost (SAMME.R): each leaf adds half its log-odds.

    Here alpha is the largest difference that a leaf makes between two classes' scores. A
    learner without errors has infinite log-odds, so its leaves vote as in `Samme` instead.
    """

    uses_probabilities: ClassVar[bool] = True

    # Whether to halve a step that would increase the exponential loss. The probabilities of a
    # tree are the weighted class frequencies, but an external estimator can be overconfident.
    uses_step_halving: bool

    @override
    def transform_leaves(self, tree: TreeBuffer, error: float, alpha: float) -> None:
        if error:
            # The ratio is the product of the round's step halvings.
            scale_leaf_values(tree, alpha / self._set_log_odds(tree))
        else:
            super().transform_leaves(tree, error, alpha)

    def _set_log_odds(self, tree: TreeBuffer) -> float:
        smoothing = ADABOOST_SMOOTHING_ROWS / self.n_effective_rows
        return set_log_odds_leaves(tree, self.learning_rate, smoothing, self.n_classes)

    @override
    def _boost_imperfect_learner(
        self, tree: TreeBuffer, weights: BoostingWeights, error: float
    ) -> RoundResult:
        alpha = self._set_log_odds(tree)
        if self.uses_step_halving:
            alpha = self._halve_step(tree, weights, alpha)
        return RoundResult(error, alpha, weights.update_by_margins(self.n_classes), is_last=False)

    def _halve_step(self, tree: TreeBuffer, weights: BoostingWeights, alpha: float) -> float:
        """If Z >= 1, halve the leaf values while that does not increase Z. Return the new alpha."""
        log_normalizer = weights.compute_log_normalizer(self.n_classes)
        if log_normalizer >= 0:
            for _ in range(ADABOOST_MAX_STEP_HALVINGS):
                scale_leaf_values(tree, 0.5)
                previous_log_normalizer = log_normalizer
                log_normalizer = weights.compute_log_normalizer(self.n_classes)
                if log_normalizer > previous_log_normalizer:
                    scale_leaf_values(tree, 2)
                    break
                alpha /= 2
        return alpha


@dataclass(frozen=True, slots=True, kw_only=True)
class AdaBoostR2:
    """AdaBoost.R2 (Drucker 1997), which predicts the alpha-weighted median of its learners."""

    uses_probabilities: ClassVar[bool] = False
    n_classes: ClassVar[int] = 0
    n_outputs: ClassVar[int] = 1
    link: ClassVar[str] = "identity"

    learning_rate: float
    loss: R2Loss

    def boost_round(
        self, tree: TreeBuffer, weights: BoostingWeights, cumulative_alpha: float
    ) -> RoundResult | None:
        """Update `weights`, or return None to reject the tree. See `Samme.boost_round`."""
        error = weights.compute_mean_loss(self.loss)
        if error >= 0.5 - ADABOOST_CHANCE_ERROR_TOLERANCE:
            if cumulative_alpha:
                return None
            # Losses are relative to the maximum error, so even an accurate learner can have a
            # mean loss of 0.5. The first learner is therefore always accepted.
            return RoundResult(error, self.learning_rate, 0.0, is_last=True)
        if error:
            alpha = self.learning_rate * log((1 - error) / error)
        else:
            # A perfect learner gets more than half of the total weight, so it is the median.
            alpha = 2 * cumulative_alpha + self.learning_rate
        normalize_gains(tree, alpha)
        return RoundResult(error, alpha, weights.update_by_losses(alpha), is_last=error == 0)

    def transform_leaves(self, tree: TreeBuffer, error: float, alpha: float) -> None:
        """Do nothing: the weighted median uses the unchanged leaf values."""


def export_algorithm(algorithm: AdaBoostAlgorithm) -> dict[str, Any]:
    """Return the pickle state of the algorithm of an external ensemble."""
    if isinstance(algorithm, AdaBoostR2):
        return {
            "name": "r2",
            "learning_rate": algorithm.learning_rate,
            "loss": algorithm.loss.name.lower(),
        }
    return {
        "name": "real" if isinstance(algorithm, SammeR) else "discrete",
        "learning_rate": algorithm.learning_rate,
        "n_classes": algorithm.n_classes,
        "n_effective_rows": algorithm.n_effective_rows,
    }


def restore_algorithm(state: Mapping[str, Any]) -> AdaBoostAlgorithm:
    """Invert `export_algorithm`."""
    if state["name"] == "r2":
        return AdaBoostR2(learning_rate=state["learning_rate"], loss=R2Loss[state["loss"].upper()])
    fields = {name: state[name] for name in ("learning_rate", "n_classes", "n_effective_rows")}
    return SammeR(**fields, uses_step_halving=True) if state["name"] == "real" else Samme(**fields)
