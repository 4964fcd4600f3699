"""Convert the arguments of `fit` and `predict` to the binned columns that the engine reads.

Data flow: `inputs` wraps X in a `ColumnView`; `feature_schema` infers the type of each column and
encodes it as numbers; `binning` maps the numbers to bins and returns a `BinnedMatrix`.

Layers, from the highest (each imports only from those below it):

- `sources`: `Dataset`, and one interface for in-memory, pre-binned and distributed tables.
- `derived`: features that are computed from the user's columns.
- `binning`: bin edges and binned matrices.
- `feature_schema`: the type, categories and name of each training column.
- `inputs`: adapters for arrays, data frames and sparse matrices; validation of y and weights.
- `config`: `BinningConfig` and `ExecutionConfig`.
- `limits`, `hashing`: the documented input limits; 64-bit hash functions.
"""
