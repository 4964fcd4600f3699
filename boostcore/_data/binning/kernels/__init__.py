"""The per-row loops of binning, compiled once per instruction set.

- `column_reader`: reads input columns of any numeric dtype and stride as float64.
- `bucket_counts`: accumulates values in the bucket tree of a `ValueHistogram`.
- `bin_mapper`: maps values to bins; `BinnedColumns`, the C view of binned columns.
"""

from boostcore._runtime.dispatch import extend_kernel_path

extend_kernel_path(__path__)
