"""Read users' CSV and Parquet files in batches, and write predictions to such files.

`Dataset.from_files` and the command line use this package. It requires DuckDB and pyarrow.

- `training_files`: files as the batches of a Dataset, with inferred column types.
- `readers`: opens files, and reads the features of an existing schema from them.
- `table_file`: `TableFile`, the interface of a file. `parquet_file` and `csv_file` implement it.
- `csv_source`: DuckDB's view of a CSV file, with every field as text.
- `dialect`: the user's CSV options.
- `csv_parsers`: SQL macros that parse a field as a number, date or time.
- `type_inference`: selects the type and the parser of a CSV column.
- `name_matching`, `arrow_text`: helpers for text in Python strings and in Arrow arrays.
- `writers`: CSV and Parquet output.
"""
