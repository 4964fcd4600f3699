"""Tuning constants of the search for derived features."""

# --- The sample of the training rows ---

# The search then costs a fixed fraction of a fit, until it reaches a bound on its memory.
SAMPLE_ROWS_DIVISOR = 10
MIN_SAMPLE_ROWS = 8192
MAX_SAMPLE_ROWS = 32_768
# With fewer training rows, the selection is mostly noise.
MIN_SEARCH_ROWS = 50

# --- Differences, products, ratios and combinations ---

# The most important columns of each kind. The candidates grow with the square of these numbers.
ARITHMETIC_COLUMNS = 10
PAIR_COLUMNS = 8
TRIPLE_COLUMNS = 4
# A numeric column with at most this many bins, such as an hour or a day, acts as categories.
MAX_KEY_COLUMN_BINS = 34
# A key of a single row has no out-of-fold target statistic, and each key adds a bit to each split.
MIN_KEY_ROWS = 2
MAX_KEYS = 2048

# --- Projections and distances ---

# The cost of a ridge regression grows with the square of its number of columns.
PROJECTION_COLUMNS = 32
# Each stage measures neighborhoods along the directions that the earlier stages found.
PROJECTION_STAGES = 3
PROJECTIONS_PER_STAGE = 16
# The sizes of the neighborhoods, as fractions of the sample. A mix beat each single size.
NEIGHBORHOOD_FRACTIONS = (0.03, 0.06, 0.12, 0.3)
MIN_NEIGHBORHOOD_ROWS = 100
# The ridge penalty, relative to a column's sum of squares and in rows of unit variance.
RIDGE_RELATIVE_PENALTY = 0.01
RIDGE_PENALTY_ROWS = 3
# Each regression is repeated on this many of its largest terms, which has less variance.
SPARSE_PROJECTION_COLUMNS = (2, 3, 5)
# Distances help on some tables, but more of them displace better projections.
DISTANCES_PER_STAGE = 6
# The center of a distance is the mean of this many neighboring rows.
DISTANCE_CENTER_ROWS = 30
# A column's scale ignores this fraction of its values at each end.
SCALE_TRIM_FRACTION = 0.002

# --- The screening fit ---

# A short, fast fit ranks the candidates about as a full one does.
SCREENING_ROUNDS = 30
SCREENING_ROW_FRACTION = 0.5  # of the size of the sample
SCREENING_LEARNING_RATE = 0.25
SCREENING_LEAVES = 20
SCREENING_FEATURE_FRACTION = 0.3
SCREENING_ROWS_PER_LEAF_ROW = 400
SCREENING_BINS = 31
# The most important of the user's columns, with which the candidates compete.
SCREENING_COLUMNS = 64
# More features dilute the useful ones, and slow down training and prediction.
MAX_SELECTED_FEATURES = 24
# Half of the usual bins train faster, at about the same loss.
SELECTED_BINS = 127
