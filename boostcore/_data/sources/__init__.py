"""The kinds of X that `fit` accepts, behind one interface.

- `table_source`: the interfaces `InputSource` and `TableSource`.
- `adapt_source`: returns the `TableSource` for any X; implements it for tables and Datasets.
- `dataset`: `BaseDataset`, a table that is binned once for many fits.
- `batch_dataset`: builds the state of a Dataset from batches.
- `partitioned_table`: `PartitionedTable`, a worker's partitions of a distributed table.
- `raw_input`: `RawInput`, an unbinned X for other libraries' estimators.
"""
