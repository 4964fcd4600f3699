"""Evaluate the terms of linear leaves, in training and in prediction.

_model/linear_terms.py defines a term. The kernels read a leaf's terms in *groups* of four, so a
leaf that boostcore trained costs one vector operation of each kind, and no branch on its size.
Every caller first adds the leaf's value to the raw score and then the sum of its terms, so all of
them round identically.
"""


cdef void add_terms_by_feature(
    const TermGroup* group, const double* row, const int32_t* column_features, double* sums,
    Py_ssize_t n_outputs,
) noexcept nogil:
    """Add each term of the leaf whose first group is `group` to its element of `sums`.

    `sums` has the shape (n_features, n_outputs), and `column_features` the feature of each column.
    """
    cdef double terms[GROUP_TERMS]
    cdef Py_ssize_t lane, output = group.output
    if lacks_required_value(group, row):
        return
    while True:
        store(terms, mul(compute_deviations(group, gather_values(group, row)), load(group.slopes)))
        for lane in range(group.n_terms):
            sums[column_features[group.columns[lane]] * n_outputs + output] += terms[lane]
        if not group.has_next:
            return
        group += 1


cdef void add_linear_terms(
    const TermGroup* groups, const int32_t* node_groups, const uint32_t* leaves, Py_ssize_t n_rows,
    const double* raw_values, Py_ssize_t n_columns, double* scores, Py_ssize_t n_outputs,
) noexcept nogil:
    """Add the terms of each row's leaf to its score. `raw_values` and `scores` are row-major.

    `leaves` holds node indices, and `node_groups` the index in `groups` of each leaf's first group.
    """
    cdef const TermGroup* group
    cdef Py_ssize_t row
    for row in range(n_rows):
        group = groups + node_groups[leaves[row]]
        scores[row * n_outputs + group.output] += sum_leaf_terms(
            group, raw_values + row * n_columns
        )
