"""Tuning constants of `preset="best"` and of `time_limit`."""

# --- Selection of the members ---

# Linear leaves need one tree per output. With more outputs, vector leaves are faster and better.
LINEAR_MEMBER_MAX_OUTPUTS = 4
# They also need 8 bytes per element of X, which on a large table is twice the memory of a fit.
LINEAR_MEMBER_MAX_ELEMENTS = 2_000_000
# Data counts as noisy if the default member lowers the loss of the base score by a smaller
# fraction, or if averaging with derived features does. Further members then gain under 0.1%.
MIN_GAIN_OF_DEFAULT_MEMBER = 0.01
MIN_GAIN_OF_DERIVED_FEATURES = 0.003

# --- Memory ---

# Histograms dominate the memory of a k-fold fit. The default member caches 8 bytes per bin, leaf
# and fold, and members with more leaves and features are limited to twice that, or to the minimum.
MEMBER_POOL_BYTES_PER_DEFAULT_BIN = 16
MEMBER_MIN_POOL_BYTES = 16 * 2**20

# --- Pruning ---

# A member whose loss exceeds the best member's in the same round by this fraction gets almost no
# weight when it has converged.
PRUNING_LOSS_MARGIN = 0.08
# Before this fraction of the best member's rounds, the loss mostly reflects the size of the steps.
PRUNING_MIN_PROGRESS = 1 / 3
PRUNING_MIN_ROUNDS = 20

# --- Weights of the members ---

# The weights are multiples of 1 / steps. A finer grid fits only the noise of the held-out rows.
WEIGHTING_STEPS = 20

# --- time_limit ---

# The pilot fit only selects the learning rate, so most of the time remains for the final fit.
PILOT_TIME_LIMIT_FRACTION = 0.25
