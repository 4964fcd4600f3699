"""The impurity criteria, as one enum for C and Python."""

cpdef enum Criterion:
    GINI
    ENTROPY
    ERROR  # the weighted misclassification rate
    SQUARED_ERROR
