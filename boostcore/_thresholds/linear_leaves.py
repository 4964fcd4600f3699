"""Constants of linear leaves. Changing one changes the trained models."""

# With fewer bin edges a feature has at most two values, and is constant below a split on it.
MIN_BIN_EDGES = 2
# Fraction of nonzero values that a feature needs, which bounds the dense copy of a sparse table.
MIN_NONZERO_FRACTION = 1 / 32
# Weight in each tail that lies outside a feature's central range.
TAIL_QUANTILE = 0.01
# Values farther than this many central ranges outside it are clipped, so that they set no slope.
OUTLIER_RANGES = 0.5
# A feature's range must be between this and its inverse, so that no slope overflows.
MIN_RANGE = 1e-100
# Ridge penalty relative to a feature's variance in the leaf, which limits collinear slopes.
RELATIVE_RIDGE = 0.01
