"""The bit flags of a split's `decision_type` in LightGBM's text format."""

CATEGORICAL_SPLIT = 1  # the split tests a bitset of category codes, not a threshold
DEFAULT_LEFT = 2  # missing values go left
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8
