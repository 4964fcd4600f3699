"""Combine features whose bins occur in few combinations into one uint8 column.

Each distinct combination of bins in a *bundle* gets a *code*. The histogram kernel then needs one
addition per row for the entire bundle, and `unbundle_histogram` (`kernels/prefix_sums.pyx`)
recovers each feature's histogram from the sums by code.

This generalizes LightGBM's exclusive feature bundling. It is always exact, and it applies to
low-cardinality features that are not mutually exclusive as well as to one-hot groups.
"""

from libc.stdint cimport int16_t, int64_t, uint8_t
from libc.string cimport memset

from boostcore._runtime.memory cimport Arena

import numpy as np

from boostcore._thresholds.speed import FREQUENT_CODE_SAMPLE_ROWS, MAX_CANDIDATE_BUNDLES


def estimate_mode(codes):
    """Return the mode of a strided sample of `codes`."""
    step = len(codes) // FREQUENT_CODE_SAMPLE_ROWS + 1
    return int(np.bincount(codes[::step], minlength=1).argmax())


cdef class FeatureBundle:
    """One or more features that share a column of a feature block.

    A new bundle contains only `feature`, and its codes are that feature's `bins`.

    Attributes
    ----------
    features : list of int
        Indices in the binned matrix.
    codes : ndarray of shape (n_rows,) or None
        The code of each row. None for a sparse input column, which is never combined with others.
    n_codes : int
        The number of possible codes.
    default_code : int
        A frequent code, which the sparse block format does not store.
    representative_rows : ndarray of shape (n_codes,) or None
        The first row with each code, from which each feature's bin for that code can be read.
        None if the bundle has one feature.
    """

    cdef readonly list features
    cdef readonly object codes, representative_rows
    cdef readonly int n_codes, default_code

    def __cinit__(self, int feature, bins, int n_bins, int default_bin=0):
        self.features, self.codes, self.n_codes = [feature], bins, n_bins
        self.default_code = default_bin

    def is_sparser_than(self, double fraction):
        """Return whether less than `fraction` of the rows have a non-default code."""
        return np.count_nonzero(self.codes != self.default_code) < fraction * len(self.codes)

    cdef bint try_add_feature(self, int feature, object bins, int n_bins, int max_codes) except -1:
        """Add `feature` and return True, unless the bundle would need more than `max_codes`."""
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_rows = len(bins)
        joint_codes = np.empty(n_rows, np.uint8)
        representative_rows = np.empty(max_codes, np.int64)
        cdef const uint8_t* old_codes = <uint8_t*>arena.pin_array(self.codes, "u1")
        cdef const uint8_t* feature_bins = <uint8_t*>arena.pin_array(bins, "u1")
        cdef uint8_t* new_codes = <uint8_t*>arena.pin_array(joint_codes, "u1")
        cdef int64_t* first_rows = <int64_t*>arena.pin_array(representative_rows, "i8")
        # The new code of each pair (old code, bin), or -1 until the pair occurs.
        cdef int16_t* code_table = <int16_t*>arena.allocate_zeros(2 * self.n_codes * n_bins)
        cdef int16_t* code
        cdef Py_ssize_t row
        cdef int n_codes = 0
        with nogil:
            memset(code_table, -1, 2 * self.n_codes * n_bins)
            for row in range(n_rows):
                code = &code_table[old_codes[row] * n_bins + feature_bins[row]]
                if code[0] < 0:
                    n_codes += 1
                    if n_codes > max_codes:
                        break
                    code[0], first_rows[n_codes - 1] = n_codes - 1, row
                new_codes[row] = <uint8_t>code[0]
        if n_codes > max_codes:
            return False
        self.features.append(feature)
        self.codes, self.n_codes = joint_codes, n_codes
        self.representative_rows = representative_rows[:n_codes]
        return True


def bundle_features(list features, list bins, list n_bins, int max_codes):
    """Partition `features` into bundles, by first fit in ascending order of bin count.

    `bins` and `n_bins` are indexed by feature. A bundle of several features has at most
    `max_codes` codes, which must not exceed 256.
    """
    cdef list bundles = []
    cdef FeatureBundle bundle
    for feature in sorted(features, key=n_bins.__getitem__):
        n_candidates = MAX_CANDIDATE_BUNDLES if n_bins[feature] < max_codes else 0
        for bundle in bundles[max(0, len(bundles) - n_candidates):]:
            if bundle.try_add_feature(feature, bins[feature], n_bins[feature], max_codes):
                break
        else:
            bundles.append(FeatureBundle(feature, bins[feature], n_bins[feature]))
    for bundle in bundles:
        bundle.default_code = estimate_mode(bundle.codes)
    return bundles
