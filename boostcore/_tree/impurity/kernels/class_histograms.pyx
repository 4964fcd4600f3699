"""Encode rows for the histogram builder, and search the resulting histograms.

The histogram builder sums one uint64 per row. Impurity trees need more statistics, so each feature
has several histograms of prefix sums, called *channels*. A uint64 holds up to two bit fields:

    Case                Channels         High field         Low field
    classification      one per class    weight             row count
    regression          the first        weight             row count
                        one per target   weighted target    (none)
    joint regression    one per target   weighted target    weight

The *joint* layout saves a pass over the rows. It is used if the total weight is small, as for
bootstrap counts, and no row counts are needed.

`search_channels` decodes the fields into lanes for `search_lanes`. See `impurity_types` for lane,
sum and position; here a position is always a bin.
"""

from libc.stdint cimport int64_t

from boostcore._runtime.random cimport derive_seed
from boostcore._runtime.simd.simd cimport round_to_int64
from boostcore._tree.impurity.kernels.impurity_split cimport center_threshold, search_lanes
from boostcore._tree.impurity.kernels.impurity_types cimport (
    N_LANES,
    allows_category_sets,
    quantize_target,
    set_node_params,
)

from boostcore._thresholds import model

cdef double IMPURITY_MIN_SPLIT_QUANTIZATION_STEPS = model.IMPURITY_MIN_SPLIT_QUANTIZATION_STEPS


cdef struct BitField:
    # The value of the field is (word >> shift) & mask, with an arithmetic shift.
    int64_t shift, mask


cdef inline uint64_t pack_weight(double weight, ChannelLayout layout) noexcept nogil:
    """Return the scaled weight, at least 1, above a row count of 1. A zero weight gives 0."""
    cdef double scaled = weight * layout.weight_scale
    cdef uint64_t quantized = round_to_int64(scaled if scaled > 1 else 1.0)
    return quantized << <uint64_t>layout.low_bits | 1 if weight > 0 else 0


cdef void pack_channels(
    const ImpurityProblem* problem, const ChannelLayout* shared_layout, Py_ssize_t start,
    Py_ssize_t stop, bint as_differences,
) noexcept nogil:
    """Write `packed_rows` for the rows from `start` to `stop`.

    With `as_differences`, which is for classification only, write the previous word minus the new.
    """
    cdef ChannelLayout layout = shared_layout[0]  # a copy cannot alias packed_rows
    cdef const double* weights = problem.weights
    cdef const double* targets
    cdef uint64_t* packed = layout.packed_rows
    cdef uint64_t word, shift, low_mask
    cdef double midpoint
    cdef Py_ssize_t i, output
    if not layout.is_joint:
        for i in range(start, stop):
            word = pack_weight(weights[i], layout)
            packed[i] = packed[i] - word if as_differences else word
        packed += problem.n_rows
    if problem.classes != NULL:
        return
    for output in range(problem.n_outputs):
        targets = problem.targets + output * problem.n_rows
        midpoint = layout.target_midpoints[output]
        shift = layout.low_bits if layout.is_joint else 0
        low_mask = (1ULL << shift) - 1
        for i in range(start, stop):
            word = round_to_int64(
                quantize_target(targets[i] - midpoint, weights[i], layout.quantization)
            )
            packed[i] = word << shift | <uint64_t>round_to_int64(weights[i]) & low_mask
        packed += problem.n_rows


cdef inline BitField get_sum_field(
    int sum_index, bint is_classification, const ChannelLayout* layout
) noexcept nogil:
    if layout.is_joint and sum_index == 0:
        return BitField(0, (1LL << layout.low_bits) - 1)
    return BitField(
        layout.low_bits if layout.is_joint or is_classification or sum_index == 0 else 0, -1
    )


cdef inline double read_field(uint64_t word, BitField field) noexcept nogil:
    return <double>(<int64_t>word >> field.shift & field.mask)


cdef bint load_node_totals(
    const ImpurityProblem* problem, const ChannelLayout* layout, const uint64_t* feature_histogram,
    Py_ssize_t n_padded_bins, ChannelWorkspace* workspace,
) noexcept nogil:
    """Set `workspace.node` from the last prefix sums of any one feature.

    Return False if the node contains only one class.
    """
    cdef ImpurityNode* node = &workspace.node
    cdef bint is_classification = problem.classes != NULL
    cdef int index, channel, n_sums = 0
    cdef uint64_t word, n_rows = 0
    cdef double min_mean_gain = 1e-15  # per unit of weight; less is floating-point error
    set_node_params(node, problem, layout.weight_scale, layout.quantization)
    node.weight = 0
    # In the joint layout, channel 0 holds two sums: the weight and the first target.
    for index in range(layout.n_channels + layout.is_joint):
        channel = max(index - layout.is_joint, 0)
        word = feature_histogram[(channel + 1) * n_padded_bins - 1]
        if word or not is_classification:
            workspace.sum_channels[n_sums] = channel
            node.totals[n_sums] = read_field(word, get_sum_field(index, is_classification, layout))
            if is_classification or index == 0:
                node.weight += node.totals[n_sums]
                n_rows += word & (1ULL << layout.low_bits) - 1
            n_sums += 1
    node.n_sums, node.totals[n_sums] = n_sums, n_rows
    # A gain that may be rounding error is rejected, and `SubtreeBuilder` searches the node again.
    # gain / weight is the mean squared change of the predictions, and one quantization step of a
    # target is `weight_factor` in the units of the sums.
    if not is_classification:
        min_mean_gain = (
            IMPURITY_MIN_SPLIT_QUANTIZATION_STEPS * max(layout.quantization.weight_factor, 1e-3)
        ) ** 2
    node.min_gain = max(node.min_gain, node.gain_unit * node.weight * min_mean_gain)
    return n_sums > 1


cdef void load_next_lane(
    const ImpurityProblem* problem, const ChannelLayout* layout, const uint64_t* feature_histogram,
    const BlockFeature* feature, ChannelWorkspace* workspace,
) noexcept nogil:
    """Decode the channels of `feature` into lane `n_used` of the batch's prefix sums."""
    cdef ImpurityNode node = workspace.node
    cdef Py_ssize_t bin, n_bins = feature.n_bins
    cdef Py_ssize_t stride = (node.n_sums + node.has_row_counts) * N_LANES
    cdef double* lane_sums = workspace.batch.prefix_sums + workspace.batch.n_used
    cdef double* row_counts = lane_sums + node.n_sums * N_LANES
    cdef bint is_classification = problem.classes != NULL
    cdef BitField field, count_field = BitField(0, (1LL << layout.low_bits) - 1)
    cdef const uint64_t* words
    cdef int k
    for k in range(node.n_sums):
        words = feature_histogram + workspace.sum_channels[k] * feature.n_padded_bins
        field = get_sum_field(k, is_classification, layout)
        for bin in range(n_bins):
            lane_sums[bin * stride + k * N_LANES] = read_field(words[bin], field)
        if node.has_row_counts and (is_classification or k == 0):
            for bin in range(n_bins):
                row_counts[bin * stride] = (
                    (row_counts[bin * stride] if k else 0) + read_field(words[bin], count_field)
                )
    # If another lane has more bins, pad this one with empty bins.
    for bin in range(n_bins, workspace.batch.n_positions):
        for k in range(node.n_sums + node.has_row_counts):
            lane_sums[bin * stride + k * N_LANES] = lane_sums[(n_bins - 1) * stride + k * N_LANES]


cdef uint64_t sum_left_child(const uint64_t* prefix_sums, const SplitInfo* split) noexcept nogil:
    """Return the packed sum of the bins that `split` sends left, in one channel."""
    cdef uint64_t total = 0
    cdef int i, bin
    if split.n_categories == 0:
        return prefix_sums[split.last_left_bin] - (0 if split.missing_left else prefix_sums[0])
    for i in range(split.n_categories):
        bin = split.category_bins[i]
        total += prefix_sums[bin] - (prefix_sums[bin - 1] if bin else 0)
    return total


cdef void set_child_row_counts(
    const ImpurityProblem* problem, const ChannelLayout* layout, const uint64_t* feature_histogram,
    Py_ssize_t n_padded_bins, SplitInfo* split,
) noexcept nogil:
    """Set `split.n_rows` from the low fields. In the joint layout, weights serve as estimates."""
    cdef uint64_t left = 0, total = 0, low_mask = (1ULL << layout.low_bits) - 1
    cdef int channel
    for channel in range(layout.n_channels if problem.classes != NULL else 1):
        left += sum_left_child(feature_histogram + channel * n_padded_bins, split)
        total += feature_histogram[(channel + 1) * n_padded_bins - 1]
    split.n_rows[0], split.n_rows[1] = left & low_mask, total - left & low_mask


cdef void search_channels(
    const ImpurityProblem* problem, const ChannelLayout* layout, const uint64_t* histogram,
    const BlockFeature** features, Py_ssize_t n_features, uint64_t seed,
    ChannelWorkspace* workspace, uint8_t* is_splittable, SplitInfo* best_split,
) noexcept nogil:
    """Replace `best_split` if one of `features` has a better split in the node's `histogram`.

    A numerical feature without a valid split is cleared in `is_splittable`, for all descendants.
    """
    cdef LaneBatch* batch = &workspace.batch
    cdef const BlockFeature* feature
    cdef Py_ssize_t lane, best_lane, batch_size
    cdef int64_t random_rank
    if n_features == 0 or not load_node_totals(
        problem, layout, histogram + layout.n_channels * features[0].bin_offset,
        features[0].n_padded_bins, workspace,
    ):
        return
    while n_features:
        batch_size = min(n_features, <Py_ssize_t>N_LANES)
        batch.n_used = batch.categorical_mask = batch.n_positions = 0
        for lane in range(batch_size):
            batch.n_positions = max(batch.n_positions, features[lane].n_bins)
        for lane in range(batch_size):
            feature = features[lane]
            # 31 random bits above the feature index make the rank positive and unique.
            random_rank = (
                derive_seed(seed, feature.feature) >> 33 << 32 if problem.random_tie_breaking else 0
            )
            batch.features[lane] = feature.feature
            batch.tie_ranks[lane] = random_rank | feature.feature
            batch.categorical_mask |= allows_category_sets(problem, feature.feature) << lane
            load_next_lane(
                problem, layout, histogram + layout.n_channels * feature.bin_offset, feature,
                workspace,
            )
            batch.n_used += 1
        best_lane = search_lanes(&workspace.node, batch, best_split)
        if best_lane >= 0:
            feature = features[best_lane]
            if best_split.n_categories == 0:
                center_threshold(
                    best_split, best_split.last_left_bin, batch.first_right_position, feature.n_bins
                )
            set_child_row_counts(
                problem, layout, histogram + layout.n_channels * feature.bin_offset,
                feature.n_padded_bins, best_split,
            )
        for lane in range(batch.n_used):
            # Only some category sets were tried, so a descendant may still find a valid one.
            if not (batch.splittable_mask | batch.categorical_mask) >> lane & 1:
                is_splittable[features[lane].feature] = False
        features += batch.n_used
        n_features -= batch.n_used
