"""boostcore's own file formats, which docs/development/file-formats.md specifies.

- `model_file`: models and checkpoints; also the content of a pickled `Model`.
- `dataset_file`: binned datasets.
- `container`: the ZIP archive of one JSON header and raw arrays, which both formats use.
- `schema_codec`: features, bin edges and labels, which both formats store in the same way.
- `derived_codec`: the derived features of a model.
- `json_codec`: JSON encoding of values whose type JSON lacks, such as tuples and dates.

Every stored key is a string literal in these modules, independent of any Python identifier.
Changing one requires a new format version.
"""
