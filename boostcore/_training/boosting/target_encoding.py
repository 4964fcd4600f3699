"""Out-of-fold target encoding of high-cardinality categorical features, during training only.

Searching for the best set of categories in every node overfits categories with few rows. Instead,
each such feature is replaced by a numeric one: the binned, smoothed mean target of the row's
category. For a training row that mean excludes the row's own fold, so a split gains only what
generalizes to new rows.

The model does not contain the encoding. Each threshold on an encoded feature is converted back to
the set of categories that it sends left.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boostcore._data.binning.binned_matrix import BinnedMatrix
from boostcore._data.feature_schema.schema import Schema
from boostcore._data.hashing import hash_with_seed
from boostcore._distributed.statistics import (
    compute_mean,
    compute_min_max,
    sum_by_group,
    sum_values,
)
from boostcore._model.tree_arrays import BITSET_COLUMN, NODE_COLUMN, TreeArrays
from boostcore._thresholds.model import (
    TARGET_ENCODING_MAX_PRIOR_ROWS,
    TARGET_ENCODING_MAX_ROWS_PER_CATEGORY,
    TARGET_ENCODING_MIN_BINS,
    TARGET_ENCODING_MIN_PRIOR_ROWS,
    TARGET_ENCODING_N_BINS,
    TARGET_ENCODING_N_FOLDS,
)
from boostcore._training.training_data import BinnedData
from boostcore._training.tree_config import clip_value
from boostcore._training.validation.row_units import find_row_units
from boostcore._typing import FloatArray

# Bins of an encoded feature, from 1 to TARGET_ENCODING_N_BINS. Bin 0 (missing) is unused.
type EncodedBins = NDArray[np.uint8]

_BITS_PER_WORD = 32  # of a category bitset
_MIN_DENOMINATOR = 1e-300  # avoids division by zero


@dataclass(frozen=True, slots=True)
class TargetEncoder:
    """The encoding of the high-cardinality features of one training set."""

    schema: Schema  # before the encoding
    lookup_tables: dict[int, EncodedBins]  # by feature index: the encoded bin of each original bin

    @classmethod
    def fit_transform(
        cls, train: BinnedData, seed: int, detects_order: bool
    ) -> tuple[Self, BinnedData]:
        """Return the encoder, and `train` with out-of-fold encodings.

        The target must be a single number, or the index of one of two classes. `detects_order` is
        passed to `find_row_units`.
        """
        X = train.X
        max_unencoded_bins = max(
            TARGET_ENCODING_MIN_BINS, train.n_global_rows / TARGET_ENCODING_MAX_ROWS_PER_CATEGORY
        )
        feature_indices = [
            index
            for index, feature in enumerate(X.schema.features)
            if feature.is_categorical and X.n_bins[index] > max_unencoded_bins
        ]
        if not feature_indices:
            return cls(X.schema, {}), train
        targets, dense_bins = _FoldTargets(train, seed, detects_order), X.dense_bins
        lookup_tables, columns = {}, {}
        for index in feature_indices:
            lookup_tables[index], columns[index] = targets.encode_feature(
                dense_bins[index], X.n_bins[index]
            )
        return cls(X.schema, lookup_tables), replace(train, X=_replace_columns(X, columns))

    def transform(self, data: BinnedData) -> BinnedData:
        """Encode validation rows, so that the trees route them as the final model will."""
        if not self.lookup_tables:
            return data
        dense_bins = data.X.dense_bins
        columns = {index: table[dense_bins[index]] for index, table in self.lookup_tables.items()}
        return replace(data, X=_replace_columns(data.X, columns))

    def decode_splits(self, trees: TreeArrays) -> TreeArrays:
        """Convert the threshold splits on encoded features to splits on sets of categories."""
        if not self.lookup_tables:
            return trees
        # One flat table holds the bitset of each encoded feature and threshold.
        bitsets = [_build_bitsets(table) for table in self.lookup_tables.values()]
        all_words = np.concatenate([words.ravel() for words in bitsets])
        n_thresholds = TARGET_ENCODING_N_BINS + 1
        bitset_lengths = np.repeat([words.shape[1] for words in bitsets], n_thresholds)
        table_starts = bitset_lengths.cumsum() - bitset_lengths

        nodes, encoded_features = trees.nodes.copy(), list(self.lookup_tables)  # ascending
        splits = np.flatnonzero(np.isin(nodes["feature"], encoded_features))
        split_bitsets = np.searchsorted(encoded_features, nodes["feature"][splits]) * n_thresholds
        split_bitsets += np.minimum(nodes["last_left_bin"][splits], TARGET_ENCODING_N_BINS)
        split_trees = np.searchsorted(trees.offsets[:, NODE_COLUMN], splits, "right") - 1
        # Equal splits of a tree share one bitset.
        keys, key_indices = np.unique(
            split_trees * len(table_starts) + split_bitsets, return_inverse=True
        )
        key_trees, key_bitsets = np.divmod(keys, len(table_starts))
        lengths = bitset_lengths[key_bitsets]
        new_starts = np.append(0, lengths.cumsum())  # among the new words of all trees
        word_indices = np.arange(new_starts[-1])
        word_indices += np.repeat(table_starts[key_bitsets] - new_starts[:-1], lengths)

        # A tree's new bitsets follow its existing ones.
        offsets, old_offsets = trees.offsets.copy(), trees.offsets[:, BITSET_COLUMN]
        offsets[:, BITSET_COLUMN] += new_starts[key_trees.searchsorted(np.arange(len(offsets)))]
        insert_indices = old_offsets[key_trees + 1]
        key_starts = insert_indices + new_starts[:-1] - offsets[key_trees, BITSET_COLUMN]
        nodes["bitset_start"][splits] = key_starts[key_indices]
        nodes["last_left_bin"][splits] = 0
        # Missing values are bin 0 of the original feature.
        nodes["missing_left"][splits] = all_words[table_starts[split_bitsets]] & 1
        return replace(
            trees,
            bin_edges=tuple(
                None if index in self.lookup_tables else edges
                for index, edges in enumerate(trees.bin_edges)
            ),
            offsets=offsets,
            nodes=nodes,
            category_bitsets=np.insert(
                trees.category_bitsets, insert_indices.repeat(lengths), all_words[word_indices]
            ),
        )


class _FoldTargets:
    """The training targets, centered and scaled to [-1, 1], and the fold of each row."""

    def __init__(self, train: BinnedData, seed: int, detects_order: bool) -> None:
        context = self._context = train.context
        self._n_rows = train.n_global_rows
        # Dependent rows share a fold, or a row's encoding would reveal its own target.
        units = find_row_units(train, detects_order)
        keys = hash_with_seed(units.compute_unit_ids(TARGET_ENCODING_N_FOLDS), seed)
        self._fold_indices = (keys >> np.uint64(32)).astype(np.intp) % TARGET_ENCODING_N_FOLDS
        self._weights = np.ones(len(keys)) if train.weights is None else train.weights
        y = train.targets - compute_mean(train.targets, train.weights, context)
        y /= compute_min_max(abs(y), context)[1] or 1
        self._weighted_y = y * self._weights
        self._total_sum_of_squares = sum_values(self._weighted_y * y, context)

    def encode_feature(self, bins: NDArray[Any], n_bins: int) -> tuple[EncodedBins, EncodedBins]:
        """Return the lookup table from all folds, and each row's encoded bin from the other folds.

        `bins` is the original column, in which each bin is one category.
        """
        n_folds, n_encoded_bins = TARGET_ENCODING_N_FOLDS, TARGET_ENCODING_N_BINS
        flat_indices = bins.astype(np.intp) * n_folds + self._fold_indices
        fold_sums, fold_weights = (
            sum_by_group(values, flat_indices, n_bins * n_folds, self._context).reshape(-1, n_folds)
            for values in (self._weighted_y, self._weights)
        )
        sums = fold_sums.sum(axis=1, keepdims=True)
        weights = fold_weights.sum(axis=1, keepdims=True)
        # The targets are centered, so the prior adds to the denominators only.
        prior_weight = self._estimate_prior_weight(sums, weights)
        category_means = (sums / (weights + prior_weight)).ravel()
        other_fold_weights = np.maximum(weights - fold_weights, 0)
        row_means = ((sums - fold_sums) / (other_fold_weights + prior_weight)).ravel()[flat_indices]

        quantile_ranks = np.arange(1, n_encoded_bins) * (self._n_rows - 1) // n_encoded_bins
        (edges,) = self._context.select_kth([row_means], [quantile_ranks])
        lookup_table = edges.searchsorted(category_means).astype(np.uint8) + 1
        return lookup_table, edges.searchsorted(row_means).astype(np.uint8) + 1

    def _estimate_prior_weight(self, sums: FloatArray, weights: FloatArray) -> float:
        """Return (variance within categories) / (variance between them), by one-way ANOVA.

        This is the empirical Bayes weight of the global mean in each category's mean.
        """
        between_sum_of_squares = float((sums**2 / np.maximum(weights, _MIN_DENOMINATOR)).sum())
        n_categories = int(np.count_nonzero(weights))
        within_sum_of_squares = max(self._total_sum_of_squares - between_sum_of_squares, 0.0)
        within_variance = within_sum_of_squares / max(self._n_rows - n_categories, 1)
        between_variance = max(
            (between_sum_of_squares - n_categories * within_variance) / float(weights.sum()),
            _MIN_DENOMINATOR,
        )
        return clip_value(
            within_variance / between_variance,
            TARGET_ENCODING_MIN_PRIOR_ROWS,
            TARGET_ENCODING_MAX_PRIOR_ROWS,
        )


def _build_bitsets(lookup_table: EncodedBins) -> NDArray[np.uint32]:
    """Return, in row t, the bitset of the original bins whose encoded bin is at most t."""
    n_bins, last_left_bins = len(lookup_table), np.arange(TARGET_ENCODING_N_BINS + 1)
    n_bits = math.ceil(n_bins / _BITS_PER_WORD) * _BITS_PER_WORD
    goes_left = np.zeros((len(last_left_bins), n_bits), bool)
    goes_left[:, :n_bins] = lookup_table <= last_left_bins[:, None]
    return np.packbits(goes_left, axis=1, bitorder="little").view(np.uint32)


def _replace_columns(X: BinnedMatrix, columns: dict[int, EncodedBins]) -> BinnedMatrix:
    """Replace categorical features by numeric ones. Their edges only define the number of bins."""
    features, edges, bins = list(X.schema.features), list(X.edges), list(X.bins)
    for index, column in columns.items():
        features[index] = features[index]._replace(categories=None, is_categorical=False)
        edges[index], bins[index] = np.arange(TARGET_ENCODING_N_BINS - 1.0), column
    return replace(X, schema=replace(X.schema, features=tuple(features)), edges=edges, bins=bins)
