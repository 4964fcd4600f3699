"""`Dataset`: a table that is binned once, from memory, batches or files, for many fits."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from boostcore._data.config import BinningConfig, ExecutionConfig
from boostcore._data.sources.batch_dataset import read_batches
from boostcore._data.sources.dataset import BaseDataset, DatasetState
from boostcore._io.atomic_file import open_atomic
from boostcore._io.native.dataset_file import read_dataset, write_dataset
from boostcore._typing import FilePath


class Dataset(BaseDataset):
    """A binned table, which estimators accept as `X` without binning it again.

    It stores none of the raw values: a dense column takes one byte per row (two with more than 255
    bins), and a sparse column six bytes per non-zero. `dataset[rows]` is a view of some rows with
    the same bins, so scikit-learn's splitters and hyperparameter searches accept a Dataset.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_features)
        The features.
    y : array of shape (n_rows,) or (n_rows, n_targets), default=None
        The target, which `fit` uses if its own `y` is None.
    sample_weight : array of shape (n_rows,), default=None
        The weights for selecting the bin edges. `fit` uses them if its own `sample_weight` is None.
    max_bins : int or "auto", default="auto"
        Maximum number of bins of a numeric feature, excluding the bin for missing values. From 2 to
        65,535; "auto" is 255, or the value of `reference`.
    categorical_features : "from_dtype", None or list, default="from_dtype"
        The names, the indices or a boolean mask of the categorical features. "from_dtype" selects
        the columns with an unordered categorical dtype. Text columns are always categorical.
    reference : Dataset, default=None
        A Dataset whose features and bin edges are reused. Pass the training Dataset to build one
        for validation or prediction.
    n_jobs : int, default=None
        Number of threads for binning. None uses all available cores.
    verbose : "auto" or 0, default="auto"
        "auto" shows a progress bar in a terminal or notebook after two seconds; 0 shows none.

    Attributes
    ----------
    shape : tuple of int
        (n_rows, n_features).
    y : ndarray or None
        The target of each row.
    sample_weight : ndarray or None
        The weight of each row.
    max_bins : int
        The resolved value of the parameter.
    target_name : hashable or None
        The name of the `y` column, or a tuple of names if there are several targets.
    """

    @classmethod
    def from_batches(
        cls,
        make_iterator: Callable[[], Iterable[Any]],
        *,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        reference: BaseDataset | None = None,
        n_jobs: int | None = None,
        verbose: int | str = "auto",
    ) -> Self:
        """Build a Dataset in several passes over batches, with one raw batch in memory at a time.

        The result equals the Dataset of the concatenated batches. Targets, weights and sparse
        batches are kept in memory.

        Parameters
        ----------
        make_iterator : callable
            Called without arguments for each pass. It returns an iterable of batches, each of which
            is `X`, `(X, y)` or `(X, y, sample_weight)`. Every pass must yield the same rows in the
            same order.
        max_bins, categorical_features, reference, n_jobs, verbose
            As in `Dataset`.

        Returns
        -------
        Dataset

        Raises
        ------
        ValueError
            If the batches have different columns, or if they change between passes.
        """
        binning = BinningConfig(max_bins=max_bins, categorical_features=categorical_features)
        execution = ExecutionConfig(n_jobs=n_jobs, verbose=verbose)
        return cls._from_state(read_batches(make_iterator, binning, reference, execution))

    @classmethod
    def from_files(
        cls,
        paths: FilePath | Iterable[FilePath],
        target: str | None = None,
        *,
        weight: str | None = None,
        drop: Sequence[str] = (),
        decimal: str = ".",
        date_format: str | None = None,
        encoding: str = "utf-8",
        skip: int | None = None,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        reference: BaseDataset | None = None,
        n_jobs: int | None = None,
        verbose: int | str = "auto",
    ) -> Self:
        """Build a Dataset from CSV or Parquet files, in batches. Requires the `files` extra.

        Parameters
        ----------
        paths : path or iterable of paths
            The files. They must have the same columns, in any order.
        target : str, default=None
            The name of the column with `y`.
        weight : str, default=None
            The name of the column with `sample_weight`.
        drop : sequence of str, default=()
            The names of the columns to ignore. All remaining columns are features.
        decimal : {".", ","}, default="."
            The decimal separator of CSV files.
        date_format : str, default=None
            A `strptime` format for the dates in CSV files, such as "%d/%m/%Y". None infers it.
        encoding : str, default="utf-8"
            The character encoding of CSV files, as the name of a Python codec.
        skip : int, default=None
            The number of lines above the header of CSV files. None infers it.
        max_bins, categorical_features, reference, n_jobs, verbose
            As in `Dataset`.

        Returns
        -------
        Dataset

        Raises
        ------
        FileNotFoundError
            If a path is not a file.
        ValueError
            If a file cannot be parsed, a column is not found, or a value does not have the type of
            its column.
        """
        # These modules import the optional dependencies DuckDB and pyarrow.
        from boostcore._io.tables.dialect import CsvDialect
        from boostcore._io.tables.training_files import TrainingFiles

        dialect = CsvDialect(decimal=decimal, date_format=date_format, encoding=encoding, skip=skip)
        schema = reference._matrix.schema if isinstance(reference, BaseDataset) else None
        files = TrainingFiles(paths, dialect, target, weight, drop, categorical_features, schema)
        with files.open_batches() as make_iterator:
            dataset = cls.from_batches(
                make_iterator,
                max_bins=max_bins,
                categorical_features=files.categorical_features,
                reference=reference,
                n_jobs=n_jobs,
                verbose=verbose,
            )
        dataset.target_name = files.target_name
        return dataset

    def save(self, path: FilePath) -> None:
        """Write the Dataset to a file. A view writes only its rows.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced atomically, once the new one is complete.
        """
        state = DatasetState(
            self._to_binned_matrix(), self.max_bins, self.y, self.sample_weight, self.target_name
        )
        with open_atomic(path) as file:
            write_dataset(state, file)

    @classmethod
    def load(cls, path: FilePath, *, mmap: bool = True) -> Self:
        """Read a Dataset that `save` wrote.

        Parameters
        ----------
        path : str or path-like
            The file to read.
        mmap : bool, default=True
            Whether to memory-map the file, so that all processes that load it share one copy. A
            mapped file must not be modified in place.

        Returns
        -------
        Dataset

        Raises
        ------
        ValueError
            If the file is corrupt, or has a newer format version than this release supports.
        """
        return cls._from_state(read_dataset(path, mmap))
