from enum import IntEnum

class Criterion(IntEnum):
    GINI = 0
    ENTROPY = 1
    ERROR = 2
    SQUARED_ERROR = 3
