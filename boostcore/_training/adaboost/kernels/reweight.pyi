from enum import IntEnum

class R2Loss(IntEnum):
    LINEAR = 0
    SQUARE = 1
    EXPONENTIAL = 2
