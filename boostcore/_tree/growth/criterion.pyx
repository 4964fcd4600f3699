"""The Python enum `Criterion`, which Cython generates from `criterion.pxd`.

`ImpurityTreeConfig` holds a member, and the kernels in `_tree/impurity` compare its C value. Each
member's name is the upper-case form of a value of the estimators' `criterion` parameter.
"""
