"""Input limits, as listed in the user documentation. Exceeding one raises ValueError."""

# Rows, and entries of a sparse matrix, are indexed by 32-bit signed integers.
MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**24

# A bin index has 16 bits, and bin 0 is reserved for missing values. Each category has one bin.
MAX_BINS = 65_535
MAX_CATEGORIES = 65_535

# Applies to the classes of a classifier and to the targets of a multi-output regressor.
MAX_CLASSES = 10_000

# Keeps the squared errors of a regression target within the range of float64.
MAX_ABS_TARGET = 1e100

# Maximum of sum(weights) / median(weights). Weights are quantized so that they sum to less than
# 2**50; at a higher ratio, the median weight would be lost to rounding.
MAX_WEIGHT_SUM_RATIO = 2.0**48

# The maximum relevance grade of a ranking target.
MAX_RELEVANCE = 31
