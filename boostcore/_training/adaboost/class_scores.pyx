"""The cumulative class scores of an AdaBoost classifier, and its error after each round."""

from libc.stdint cimport uint16_t, uint32_t

from boostcore._kernels.traversal cimport add_leaf_values
from boostcore._kernels.types cimport TreeView
from boostcore._runtime.memory cimport Arena
from boostcore._training.adaboost.kernels.reweight cimport (
    sum_weighted_values,
    update_binary_scores,
    update_predicted_classes,
)
from boostcore._training.adaboost.leaf_assignments cimport LeafAssignments


cdef class ClassScores:
    """The scores of the rows of `assignments`.

    `weights` are the rows' fixed sample weights, quantized to integers, or None if all are 1.
    """

    cdef double* scores  # shape (n_rows,) for two classes, else (n_rows, n_classes)
    cdef uint16_t* predicted_classes  # argmax of each row's scores; NULL for two classes
    cdef const double* weights
    cdef double total_weight
    cdef Py_ssize_t n_classes
    cdef LeafAssignments assignments
    cdef Arena arena

    def __cinit__(self, LeafAssignments assignments, weights, Py_ssize_t n_classes):
        cdef Py_ssize_t n_rows = assignments.n_rows
        self.arena, self.assignments, self.n_classes = Arena(), assignments, n_classes
        self.weights = <const double*>self.arena.pin_array(weights, "f8")
        self.total_weight = n_rows if weights is None else weights.sum()
        if n_classes == 2:
            self.scores = <double*>self.arena.allocate_zeros(sizeof(double) * n_rows)
        else:
            self.scores = <double*>self.arena.allocate_zeros(sizeof(double) * n_rows * n_classes)
            self.predicted_classes = <uint16_t*>self.arena.allocate_zeros(sizeof(uint16_t) * n_rows)

    def add_weak_learner(self):
        """Add the current weak learner's leaf values, and return the weighted error rate."""
        if self.n_classes == 2:
            self.assignments.tabulate_leaf_values()
        return self.assignments.sum_over_blocks(run_update_block, <void*>self) / self.total_weight

    cdef double update_block(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
    ) noexcept nogil:
        """Update the scores of a block, and return the weight of its misclassified rows."""
        cdef const double* weights = self.weights + start if self.weights else NULL
        cdef const uint16_t* classes = self.assignments.classes + start
        cdef const uint32_t* leaves = self.assignments.leaves + start
        cdef TreeView tree = self.assignments.tree.get_view()
        cdef double* scores
        if self.n_classes == 2:
            self.assignments.gather_from_table(start, n_rows, scratch)
            update_binary_scores(classes, n_rows, self.scores + start, scratch)
        else:
            scores = self.scores + start * self.n_classes
            add_leaf_values(&tree, leaves, n_rows, scores, self.n_classes)
            update_predicted_classes(
                &tree, leaves, classes, n_rows, scores, self.n_classes,
                self.predicted_classes + start, scratch,
            )
        return sum_weighted_values(scratch, weights, n_rows)


cdef double run_update_block(
    void* class_scores, Py_ssize_t start, Py_ssize_t n_rows, double* scratch
) noexcept nogil:
    return (<ClassScores>class_scores).update_block(start, n_rows, scratch)
