"""Thresholds that change fitted models or predictions.

Changing a value here changes results, so it needs a line in CHANGELOG.md.
"""

# --- Losses ---

# With huber_delta="auto", delta is this quantile of the absolute residuals (Friedman's default).
DEFAULT_HUBER_QUANTILE = 0.9
# Bounds on Huber's delta, in scaled target units, that keep gradients within the float32 range.
MIN_HUBER_DELTA = 1e-30
MAX_HUBER_DELTA = 1e30
# Largest leaf value, in log-odds, under log loss: a Newton step overshoots if the hessian is tiny.
LOG_LOSS_MAX_LEAF_VALUE = 8
# The same bound, in log units, for the Poisson, gamma and Tweedie losses.
LOG_LINK_MAX_LEAF_VALUE = 2
# Under the log link, largest target / target unit stays near this, so that gradients fit float32.
LOG_LINK_MAX_TARGET_RATIO = 2**60
# Fraction of the total weight within which a cumulative weight counts as exactly at a quantile.
QUANTILE_WEIGHT_RELATIVE_TOLERANCE = 1e-13
# Added to the score difference that divides a LambdaMART pair gradient, as in LightGBM.
LAMBDARANK_SCORE_DIFFERENCE_OFFSET = 0.01
# A query whose absolute pair gradients sum to at most this is not normalized, which avoids 0 / 0.
LAMBDARANK_MIN_NORMALIZED_GRADIENT_SUM = 1e-9

# --- Base score ---

# Floor on a class's fraction of the weight, so that an absent class has a finite logarithm.
MIN_CLASS_PRIOR_PROBABILITY = 1e-15
# Iteration limit of the base score search, which doubles or halves its step at worst.
BASE_SCORE_MAX_ITERATIONS = 100
# Convergence tolerance of that search: about the precision of the float32 gradients.
BASE_SCORE_RELATIVE_TOLERANCE = 1e-7

# --- Calibration of the base score ---

# Sorting a row's quantiles couples their shifts, which are found by this many fixed-point steps.
QUANTILE_CALIBRATION_ITERATIONS = 4
# The gamma loss measures relative errors, but the largest few targets dominate a total. A shift s
# adds about s * s to the deviance of each well-predicted row, so this limit costs about 0.01.
GAMMA_MAX_BALANCING_SHIFT = 0.1

# --- Auto preset: rare events under a log link ---

# Trees are sized for at most this many rows per positive target. A balanced binary target has the
# hessian 1/4 per row, and a Poisson target about 1 per event.
AUTO_ROWS_PER_EVENT = 4

# --- Binning ---

# The value of max_bins="auto": with the bin for missing values, a bin index fits in one byte.
DEFAULT_MAX_BINS = 255
# A split bucket of a value histogram gets up to this many children per mean bin weight in it.
CHILD_BUCKETS_PER_BIN = 10
# Added to that maximum, so that light buckets also separate their values in a few passes.
BASE_CHILD_BUCKETS = 16
# Each tail of a column has the weight of this fraction of the bins: 4 of 255. A bin in it then has
# 1/4 of the weight beyond it, which bounds the relative error of a threshold.
TAIL_FRACTION = 1 / 64
# Up to this max_bins, all bins are needed for the quantiles, so the tails get no edges.
MAX_BINS_WITHOUT_TAILS = 32
# Each tail gets at most one edge per this many further bins: 31 of 255.
BINS_PER_TAIL_EDGE = 7
# It also gets at most this fraction of the bins that heavy values and outliers leave.
TAIL_MAX_FREE_BIN_FRACTION = 0.25
# A histogram leaf in a tail is split if it exceeds this fraction of the weight of its tail bin.
TAIL_LEAF_MAX_FRACTION = 0.5
# It is not split below this fraction of the mean bin weight, which bounds the number of passes.
TAIL_LEAF_MIN_FRACTION = 1 / 128
# A split bucket gets children for at most this many tail bins, which bounds their memory.
MAX_TAIL_BINS_PER_BUCKET = 64
# At most one edge per this many bins isolates outlying values; the rest follow the quantiles.
BINS_PER_OUTLIER_EDGE = 16
# A column's inner range omits 1/20 of its histogram leaves at each end, to exclude the outliers.
OUTLIER_GAP_TRIM_DIVISOR = 20
# A gap between values of at least this fraction of the inner range is a candidate for an edge.
OUTLIER_GAP_MIN_FRACTION = 0.125
# The weight that gives a value its own bin grows by this factor until such values fit in max_bins.
HEAVY_VALUE_GROWTH_FACTOR = 1.25
# A column of a sparse table stays sparse with fewer entries than this, whatever the row count.
MIN_DENSE_COLUMN_ENTRIES = 64
# It also stays sparse below this fraction of the rows. The auto preset counts stored elements.
MIN_DENSE_COLUMN_FRACTION = 1 / 16

# --- Feature and target types ---

# Distinct values per magnitude range that select the origin of a column of large integers.
INTEGER_ORIGIN_SAMPLE_VALUES = 4096
# With more distinct integers than this, some share a default bin anyway, so rounding is accepted.
MAX_LOSSLESS_INTEGER_VALUES = 255
# Distinct sub-microsecond values whose median becomes the origin of a time column.
TIME_ORIGIN_SAMPLE_VALUES = 255
# A numeric y with more classes than this, and than half the rows, is rejected as continuous.
CONTINUOUS_TARGET_MIN_CLASSES = 500

# --- Sample weights ---

# The quantile that represents a light row when the weights are scaled; it ignores the extremes.
LOW_WEIGHT_QUANTILE = 0.02
# The quantile that represents a heavy row.
HIGH_WEIGHT_QUANTILE = 0.99
# The quantization range covers weights up to this multiple of the median (of 1, for integers).
HEAVY_WEIGHT_RATIO = 16
# Integer weights are exact row counts up to this sum, or up to a mean of HEAVY_WEIGHT_RATIO.
INTEGER_WEIGHTS_MAX_SUM = 2**22
# The weight unit is at most about this multiple of the low quantile, so light rows keep some bits.
WEIGHT_UNIT_MAX_RATIO = 512
# The weight that quantization must resolve is at most this multiple of the low quantile.
REFERENCE_WEIGHT_MAX_RATIO = 32

# --- CSV type inference ---

# Column types are inferred from about this many fields at the start of each file.
CSV_INFERENCE_FIELDS = 100_000
# The minimum number of rows in that sample, for very wide files.
CSV_INFERENCE_MIN_ROWS = 100
# The maximum number of rows in that sample, for narrow files.
CSV_INFERENCE_MAX_ROWS = 20_000
# If over this fraction of a column's rows are numbers, its other fields are errors, not categories.
CSV_NUMERIC_ROW_FRACTION = 0.9

# --- Gradient boosting: values of preset="plain" ---

# The defaults of LightGBM and scikit-learn's HistGradientBoosting, so that results are comparable.
PLAIN_N_ROUNDS = 100
PLAIN_LEARNING_RATE = 0.1
PLAIN_MAX_LEAVES = 31
PLAIN_MIN_LEAF_ROWS = 20
PLAIN_VALIDATION_FRACTION = 0.1
PLAIN_NO_CHANGE_ROUNDS = 10
# AdaBoost's validation error is a step function, so it improves less often than a loss.
ADABOOST_NO_CHANGE_ROUNDS = 20
# Bounds the values of leaves whose hessian sum is near 0, as XGBoost's default does.
PLAIN_L2_REGULARIZATION = 1.0

# --- Auto preset: parameter values (n is the row count, K the number of trees per round) ---

# Upper bound only: early stopping selects the number of rounds.
AUTO_MAX_ROUNDS = 2000
# learning_rate = minimum * (n * K / reference) ** 0.25: larger data tolerates larger steps.
AUTO_MIN_LEARNING_RATE = 0.05
AUTO_MAX_LEARNING_RATE = 0.2
AUTO_LEARNING_RATE_REFERENCE_ROWS = 5000
# Rounding keeps the value in `params_` readable.
AUTO_LEARNING_RATE_DECIMALS = 2
# max_leaf_nodes = factor * sqrt(n): larger data supports more leaves without overfitting.
AUTO_LEAVES_PER_SQRT_ROW = 0.28
AUTO_MIN_LEAVES = 6
AUTO_MAX_LEAVES = 127
# min_samples_leaf = sqrt(n) / divisor, rounded up, from 1 to PLAIN_MIN_LEAF_ROWS.
AUTO_LEAF_ROWS_SQRT_DIVISOR = 24
# Per-node feature sampling decorrelates the trees; the minimum protects narrow tables.
AUTO_NODE_FEATURE_FRACTION = 0.4
AUTO_MIN_NODE_FEATURES = 3
# Candidate thresholds per feature = sqrt(n) / divisor: a random subset smooths the predictions.
AUTO_THRESHOLDS_SQRT_DIVISOR = 12
AUTO_MIN_THRESHOLDS = 4
AUTO_MAX_THRESHOLDS = 62
# n_iter_no_change = steps / learning_rate: smaller steps need more rounds to show an improvement.
AUTO_NO_CHANGE_STEPS = 2
AUTO_MIN_NO_CHANGE_ROUNDS = 10
AUTO_MAX_NO_CHANGE_ROUNDS = 200
# An improvement below this fraction of the current loss does not justify more rounds.
AUTO_TOL_FRACTION_OF_LOSS = 3e-4
# The same relative to the first loss, which ends fits whose loss converges to 0.
AUTO_TOL_FRACTION_OF_FIRST_LOSS = 1e-6
# Below this, a validation set is too small to select the number of rounds.
AUTO_MIN_EARLY_STOPPING_ROWS = 50
# Without early stopping, min_samples_leaf = n / divisor, so that small data can still be split.
AUTO_LEAF_ROWS_DIVISOR = 20
# Without early stopping, more rows than this still gain from a higher rate and more leaves.
AUTO_LARGE_DATA_ROWS = 50_000
# Integer weights count as repeated rows for that rule only if all are below this weight.
AUTO_MAX_REPEAT_WEIGHT = 2**20
# Vector leaves need more rounds, so they require at least this learning rate * maximum rounds.
VECTOR_LEAVES_MIN_TOTAL_RATE = 75
# l2_regularization of classes in vector leaves = n / rows, within the bounds. On small data most
# classes have a small hessian sum in a leaf, which a penalty of 1 would dominate.
VECTOR_LEAVES_ROWS_PER_L2 = 150_000
VECTOR_LEAVES_MIN_L2 = 0.3
VECTOR_LEAVES_MAX_L2 = 3.0
# In an average of folds the rate grows linearly, and doubles after steps / learning_rate rounds.
AUTO_RATE_DOUBLING_STEPS = 4
VECTOR_LEAVES_RATE_DOUBLING_STEPS = 10
# Beyond this rate, a round adds more variance than averaging removes.
MAX_GROWN_LEARNING_RATE = 0.3

# --- Auto preset: an explicit number of rounds (N) ---

# Fewer rounds are for inspecting single trees, and keep the plain learning rate.
AUTO_MIN_ADAPTED_ROUNDS = 10
# The learning rate with which N rounds converge on easy data is factor / sqrt(N), up to a maximum.
AUTO_RATE_PER_INVERSE_SQRT_ROUND = 1.5
AUTO_MAX_ADAPTED_LEARNING_RATE = 0.5
# If N rounds cannot converge, larger trees help more than a higher rate: the leaves and the
# features per node grow by up to this factor, but the leaves only up to the count below.
AUTO_MAX_TREE_SIZE_FACTOR = 2
AUTO_MAX_ENLARGED_LEAVES = 63
# Significant digits of a learning rate or an L2 penalty that is derived from N.
AUTO_ADAPTED_VALUE_DIGITS = 2
# If an explicit rate gives r times the useful total, the L2 penalty grows by this factor times
# (sqrt(r) - 1) times the mean rows per leaf.
AUTO_EXCESS_RATE_L2_FACTOR = 0.1
# The pilot fit has this many times the highest learning rate of the final fit, within the bounds.
PILOT_RATE_RATIO = 3
PILOT_MIN_LEARNING_RATE = 0.15
PILOT_MAX_LEARNING_RATE = 0.4
# A lower rate and more rows overfit later: useful total = factor * pilot's rate * its best round.
PILOT_TOTAL_RATE_FACTOR = 1.5
# A best round beyond this fraction of the pilot's rounds means that the loss is still falling.
PILOT_UNCONVERGED_ROUND_FRACTION = 0.9
# On more rows, PLAIN_N_ROUNDS rounds overfit too little to justify the time of a pilot.
PILOT_MAX_SHORT_FIT_ROWS = 20_000
# The pilot trains folds until they have this many validation rows, but one per this many rounds.
PILOT_VALIDATION_ROWS = 2000
PILOT_ROUNDS_PER_FOLD = 100

# --- Auto preset: validation plan ---

# Folds of the k-fold plan, and so the minimum number of groups for automatic early stopping.
AUTO_N_FOLDS = 6
# K-fold trains one model per fold, so it is limited to small data (elements = rows * columns * K).
AUTO_MAX_KFOLD_ROWS = 50_000
AUTO_MAX_KFOLD_ELEMENTS = 30_000_000
# A holdout set of this size locates the best round; the fraction stays within the two bounds.
AUTO_HOLDOUT_ROWS = 20_000
AUTO_MIN_HOLDOUT_FRACTION = 0.02
AUTO_MAX_HOLDOUT_FRACTION = 0.1
# A refit doubles the time, so it runs only if it adds more than this fraction of the rows.
AUTO_MIN_REFIT_FRACTION = 0.025

# --- Auto preset: target encoding of high-cardinality categorical features ---

# Features with more bins than this (32 categories and the missing bin) are encoded...
TARGET_ENCODING_MIN_BINS = 33
# ...unless their categories average this many rows, enough for per-node category search.
TARGET_ENCODING_MAX_ROWS_PER_CATEGORY = 500
# Each row is encoded from the other folds, so more folds use more of the data.
TARGET_ENCODING_N_FOLDS = 10
# Quantile bins of the encoded feature; each threshold becomes one category bitset.
TARGET_ENCODING_N_BINS = 64
# Bounds on the estimated weight of the prior (the global mean), in rows.
TARGET_ENCODING_MIN_PRIOR_ROWS = 0.01
TARGET_ENCODING_MAX_PRIOR_ROWS = 100

# --- Extreme outliers in a regression target (auto preset, stacking's final estimator) ---

# The inlier range lies between these quantiles, estimated on a strided sample of about this size.
INLIER_RANGE_QUANTILES = (0.01, 0.99)
INLIER_RANGE_SAMPLE_ROWS = 50_000
# An outlier lies more than this many widths of the inlier range outside it.
OUTLIER_DISTANCE_WIDTHS = 20
# With more than one outlier per this many rows, they are part of the distribution.
MIN_ROWS_PER_OUTLIER = 100
# Thresholds on (squared deviation of the outliers) / (squared deviation of the other rows).
# Heavy-tailed targets can exceed the first, but rarely the second.
OUTLIER_LOSS_RATIO = 10
EXTREME_LOSS_RATIO = 500
# Stacking drops the rows that extreme outliers affect only if more than this fraction remains.
MIN_INLIER_FRACTION = 0.5

# --- Auto preset: gradient-based row sampling ---

# Below this, a tree is too cheap for sampling to save time.
SAMPLING_MIN_DATA_ROWS = 20_000
# Sample size = min(n / divisor, factor * sqrt(n)), raised to the minimums below.
SAMPLING_ROWS_DIVISOR = 10
SAMPLING_ROWS_PER_SQRT_ROW = 60
# Rows that each leaf needs for a reliable split; a one-vs-rest tree needs few negative rows.
SAMPLING_MIN_ROWS_PER_LEAF = 1000
SAMPLING_MIN_ROWS_PER_MULTICLASS_LEAF = 200
# On a smaller sample, a split on a feature with many categories would win by chance.
SAMPLING_MIN_ROWS_PER_CATEGORY = 1000
# The sample size is constant for steps / learning_rate rounds, and then grows linearly.
SAMPLING_CONSTANT_SIZE_STEPS = 10
# Beyond this fraction of the rows, a sample is no faster than using all rows.
SAMPLING_MAX_ROW_FRACTION = 0.4
# Sampling is enabled only if the data has at least this many times the rows of the first sample.
SAMPLING_MIN_REDUCTION_RATIO = 3

# --- Auto preset: feature screening ---

# On smaller data, screening saves too little time.
SCREENING_MIN_DATA_ROWS = 20_000
SCREENING_MIN_DATA_FEATURES = 256
# Features selected by root gain = n_features / divisor, and at least the minimum.
SCREENING_FEATURES_DIVISOR = 12
SCREENING_MIN_SELECTED_FEATURES = 32
# Screening requires that the median feature has another one with a higher correlation than this.
SCREENING_MIN_CORRELATION = 0.8
# That median is estimated on this many rows, and at most this many features.
SCREENING_CORRELATION_ROWS = 1000
SCREENING_CORRELATION_FEATURES = 64

# --- Auto preset: several regression targets ---

# A target with a variance below this fraction of the mean variance counts as constant.
CONSTANT_TARGET_VARIANCE_FRACTION = 1e-100

# --- Regularization of categorical splits ---

# Rows needed to rank a category = total weight / divisor, from 1 to LightGBM's cat_smooth.
CATEGORY_ROWS_DIVISOR = 200
CATEGORY_MAX_REQUIRED_ROWS = 10
# Rows needed in a split's category set, likewise, from 1 to LightGBM's min_data_per_group.
CATEGORY_SET_ROWS_DIVISOR = 40
CATEGORY_SET_MAX_REQUIRED_ROWS = 100

# --- Validation splits: duplicate and recurring rows ---

# Above this expected number of chance matches per row, repeats only reflect few distinct values.
DUPLICATES_MAX_CHANCE_MATCHES = 0.05
# Resampling with replacement looks like recurrence. This ratio puts the boundary between the two
# at a mean of 4 repeats per distinct row.
DUPLICATES_MAX_RESAMPLING_RATIO = 6
# Repeat counts with less than this fraction of the spread of Poisson counts were made by copying.
DUPLICATES_MAX_DISPERSION_RATIO = 0.6
# Fewer repeat counts than this have no measurable spread.
DUPLICATES_MIN_DISPERSION_GROUPS = 8
# A repeat count this many standard deviations above the median is not a result of resampling.
RECURRING_COUNT_Z_SCORE = 5
# Adjacent repeats are one entity's visits, or a sorted table's recurring rows if there are so many.
SORTED_RECURRING_MIN_MEAN_REPEATS = 20

# --- Validation splits: row order ---

# Size of each sample. The time of the test is proportional to these rows times the query rows.
ORDER_TEST_SAMPLE_ROWS = 4096
ORDER_TEST_MAX_COLUMNS = 128
ORDER_TEST_SCREENING_ROWS = 96
ORDER_TEST_QUERY_ROWS = 2048
# A fine sample consists of this many runs of rows, so that it covers a table sorted by class.
ORDER_TEST_SAMPLE_RUNS = 4
# Ratio of the strides of successive samples; below the maximum gap, so that their ranges overlap.
ORDER_TEST_STRIDE_RATIO = 64
# A longer dependence would leave too few independent blocks to validate on.
ORDER_TEST_MAX_GAP_FRACTION = 1 / 8
# Penalty per fraction of the rows in the gap. It exceeds the effect of sorting by the target.
ORDER_TEST_GAP_PENALTY = 3
# A column is smooth if adjacent rows differ by less than this times as much as random rows.
ORDER_TEST_SMOOTH_COLUMN_RATIO = 0.75
# Standard errors by which an effect must exceed chance.
ORDER_TEST_Z_SCORE = 3
# Rows within a gap of a test block are not trained on. Blocks of 16 gaps lose 2.5% of the rows.
BLOCK_ROWS_PER_GAP_ROW = 16
# A single block per fold could hold one class only, so a fold gets two if each has this many gaps.
MIN_BLOCK_ROWS_PER_GAP_ROW = 4
# Unshuffled folds are replaced by random ones if they differ by this many standard errors.
FOLD_BALANCE_Z_SCORE = 4

# --- Class weights ---

# Scaling weights up to row counts stops at this mean, so a negligible class stays negligible.
CLASS_WEIGHT_MAX_MEAN_ROWS = 16
# A class is upweighted if most of its rows weigh over this many times the mean weight of the most
# frequent class. Up to this ratio, the weighted validation loss is a sound stopping metric.
UPWEIGHTED_CLASS_MIN_RATIO = 2
# The search for intercepts: its limit on passes over the classes, and the steps, in log-odds, at
# which it starts and ends.
INTERCEPT_SEARCH_MAX_PASSES = 30
INTERCEPT_SEARCH_MAX_STEP = 8.0
INTERCEPT_SEARCH_TOLERANCE = 0.005

# --- AdaBoost ---

# A weighted error within this distance of the chance level differs from it only by rounding.
ADABOOST_CHANCE_ERROR_TOLERANCE = 1e-10
# Weight of the pseudo-count that keeps the odds of a pure leaf or a perfect learner finite.
ADABOOST_SMOOTHING_ROWS = 0.5
# Real AdaBoost halves the scores of an overconfident external estimator at most this many times.
ADABOOST_MAX_STEP_HALVINGS = 20
# A running median stores every round's prediction per row, so "train_error" uses a subset.
ADABOOST_MAX_TRAIN_ERROR_ROWS = 2048

# --- Bootstrap sampling ---

# Up to this size, integer weights are a frequency table, and a sample has sum(weights) draws.
BOOTSTRAP_MAX_FREQUENCY_TABLE_ROWS = 100
# One huge weight must not take all draws: sampling weights are capped relative to this quantile.
BOOTSTRAP_WEIGHT_CAP_QUANTILE = 0.95
# The cap is that quantile times n_rows divided by this, about a tenth of the total weight.
BOOTSTRAP_WEIGHT_CAP_ROW_DIVISOR = 10
# Minimum ratio of the cap to that quantile, so that moderate weights of small tables are exact.
BOOTSTRAP_MIN_WEIGHT_CAP_RATIO = 16
# A row or group with more expected draws per bag is out of under exp(-2) = 14% of random bags.
BAG_MAX_EXPECTED_UNIT_DRAWS = 2.0
# Such a row is excluded from one in this many bags, which is below bagging's default of 10 bags.
BAG_EXCLUSION_PERIOD = 8
# Where repeated rows replace sample weights, they number at most this many times the rows.
BAG_MAX_ROW_REPEAT_RATIO = 16

# --- Stacking ---

# The default `alphas` of RidgeCV, as multiples of var(y), so that the unit of y has no effect.
STACKING_RIDGE_ALPHA_VARIANCE_RATIOS = (0.1, 1.0, 10.0)

# --- Tree growth ---

# With subsampled thresholds, one node in this many is still searched exactly, so that a tree can
# locate a sharp step.
EXACT_SEARCH_PERIOD_NODES = 5
# With feature screening, one tree in this many keeps all features, so that a feature that only
# matters in an interaction can be found.
UNSCREENED_PERIOD_TREES = 6
# Memory limit for the histograms of one tree. It does not change gradient boosting models, but an
# impurity tree is grown without histograms, and rounds differently, if four of them do not fit.
HISTOGRAM_POOL_BYTES = 256_000_000

# --- Task inference of `boostcore train` ---

# An integer target with at most this many distinct values is treated as class labels.
CLI_MAX_INFERRED_CLASSES = 10
# The same limit for consecutive integers from 0 or 1, which are more likely to be labels.
CLI_MAX_INFERRED_CONSECUTIVE_CLASSES = 30
# The AdaBoost default of the command: enough rounds for early stopping to end the fit.
CLI_ADABOOST_MAX_ROUNDS = 500
# AdaBoost's validation error is noisy, so the command waits this long for an improvement.
CLI_ADABOOST_NO_CHANGE_ROUNDS = 50

# --- Gradient-based row sampling ---

# Fraction of the expected sample that is allocated by |gradient|; the hessian allocates the rest.
SAMPLING_GRADIENT_FRACTION = 0.75
# Cap on mean / typical |gradient|, so that a few outliers cannot use up the whole sample.
SAMPLING_MAX_MEAN_GRADIENT_RATIO = 4.0

# --- Monotonic constraints ---

# Bisection steps for the value that separates two subtrees: 2**-30 of their overlap remains.
MONOTONIC_BISECTION_STEPS = 30

# --- Impurity trees ---
# Histograms and the row splitter quantize targets and break ties differently, so the first three
# thresholds, which choose between them, can change a model.

# Smaller nodes never use a histogram: scanning its bins would cost more than reading their rows.
IMPURITY_MIN_HISTOGRAM_ROWS = 64
# Sparse data uses histograms up to this (total bins * rows) / stored elements, because a sparse
# feature block visits every row, however few entries it has.
IMPURITY_MAX_HISTOGRAM_SPARSITY_RATIO = 2**16
# Histograms are used only if the pool can hold this many; with fewer, subtraction rarely applies.
IMPURITY_MIN_POOLED_HISTOGRAMS = 4
# A histogram split that changes the predictions by fewer quantization steps (RMS) may be rounding
# noise, so the node is left to the row splitter.
IMPURITY_MIN_SPLIT_QUANTIZATION_STEPS = 8
