"""Rows that are binned once, and then trained on any number of times."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from hornbeam import _core
from hornbeam._base.limits import DEFAULT_BINS, MOST_BINS
from hornbeam._base.memory import resolve_memory_limit
from hornbeam._base.settings import Flag, Integer, Marker
from hornbeam._base.threads import resolve_threads
from hornbeam._input.class_weight import ClassWeight, check_class_weight
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.source import Selection
from hornbeam._shards.spooling import Writer
from hornbeam._shards.stored import StoredRows

_Path = str | os.PathLike[str]
_Columns = Sequence[str | int] | str | None


class Dataset:
    """Binned and compressed rows for `BoosterClassifier.fit` and `BoosterRegressor.fit`.

    The source is read once, a batch at a time, so it may be larger than memory. A model that is
    fitted on a Dataset is the very model that the same rows give in memory.

    Parameters
    ----------
    source : array, table, LazyFrame or iterable
        Any `X`, or an iterable of tables or of `(X, y)` pairs.
    y : str, list of str or array, optional
        The target. Leave it out with pairs.
    sample_weight, offset, exposure : str or array, optional
        As in `fit`. An array has a value for each row of the whole source.
    features, ignore : list of str or int, optional
        The columns to use, or to leave out.
    categorical_features : list of str or int, optional
        Columns to treat as categories, though they hold integers or text that reads as numbers.
    missing : float, optional
        A number that stands for a missing value, as in the boosters.
    max_bin : int, optional
        The most bins for a numeric feature, 256 by default.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. It is given here because weights shape bins.
    directories : path or list of paths, optional
        Where to write the shards, ideally one directory on each disk. By default they stay in
        memory.
    overwrite : bool, default False
        Whether to replace a Dataset that the directories already hold. It stays whole until the new
        one is, so the disks need room for both.
    memory_limit : int or str, optional
        The memory to work in while reading, in bytes or as in "512MB". By default, half of what the
        process may use.
    reference : Dataset, optional
        Makes an evaluation set for that Dataset: with its features, its bins and, unless they are
        given here, its columns for `y` and the other per-row arguments.
    n_jobs : int, optional
        The number of threads; by default, all that the process may use.
    verbose : bool, optional
        Whether to draw a progress bar. By default one appears after two seconds, on a terminal
        or in a notebook.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import polars as pl
    >>> days = (pl.DataFrame({"hour": range(24), "load": range(i, i + 24)}) for i in range(7))
    >>> hb.Dataset(days, y="load", directories="loads")
    <Dataset of 168 rows and 1 feature>
    >>> model = hb.BoosterRegressor(n_estimators=10).fit(hb.Dataset.open("loads"))
    """

    _stored: StoredRows

    def __init__(
        self,
        source: object,
        y: object = None,
        sample_weight: object = None,
        *,
        offset: object = None,
        exposure: object = None,
        features: _Columns = None,
        ignore: _Columns = None,
        categorical_features: _Columns = None,
        missing: float | None = None,
        max_bin: int | None = None,
        class_weight: ClassWeight = None,
        directories: _Path | Iterable[_Path] | None = None,
        overwrite: bool = False,
        memory_limit: int | str | None = None,
        reference: "Dataset | None" = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
    ) -> None:
        per_row = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        selection = Selection(features, ignore, categorical_features)
        if reference is None:
            plan = _binning_plan(selection, max_bin, class_weight, missing)
        else:
            shaping = {**vars(selection), "max_bin": max_bin, "class_weight": class_weight}
            plan = _plan_like(reference, shaping | {"missing": missing})
            named = reference._stored.summary.sources
            per_row = {k: named.get(k) if v is None else v for k, v in per_row.items()}
        writer = Writer(
            plan,
            resolve_memory_limit(memory_limit),
            resolve_threads(n_jobs),
            directories=None if directories is None else _paths(directories),
            overwrite=Flag().check("overwrite", overwrite),
        )
        self._stored = writer.write(source, per_row, verbose)

    @classmethod
    def open(cls, directories: _Path | Iterable[_Path]) -> Self:
        """Open a Dataset that was written earlier.

        Parameters
        ----------
        directories : path or list of paths
            All the directories that it was written to.

        Returns
        -------
        Dataset
        """
        return cls._of(StoredRows.of(_core.Shards.open(_paths(directories))))

    @classmethod
    def _of(cls, stored: StoredRows) -> Self:
        dataset = cls.__new__(cls)
        dataset._stored = stored
        return dataset

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self._stored.shards.n_rows

    @property
    def feature_names(self) -> list[str]:
        """The names of the features. An array's are "x0", "x1" and so on."""
        return self._stored.schema.names

    @property
    def max_bin(self) -> int:
        """The most bins for a numeric feature."""
        return self._stored.shards.max_bin

    @property
    def n_bytes(self) -> int:
        """The size of the shards, on disk or in memory."""
        return self._stored.shards.n_bytes

    def __repr__(self) -> str:
        counts = {"row": self.n_rows, "feature": len(self._stored.schema)}
        rows, features = (f"{n:,} {unit}{'s' if n != 1 else ''}" for unit, n in counts.items())
        return f"<Dataset of {rows} and {features}>"

    def __reduce__(self) -> Any:
        raise TypeError(
            "a Dataset cannot be pickled or copied. Write it with directories=, and call "
            "Dataset.open in the other process."
        )


def _binning_plan(
    selection: Selection, max_bin: object, class_weight: object, missing: object
) -> BinningPlan:
    check_class_weight(class_weight)
    bins = DEFAULT_BINS if max_bin is None else Integer(2, MOST_BINS).check("max_bin", max_bin)
    classify = None if class_weight is None else True
    marker = None if missing is None else Marker().check("missing", missing)
    return BinningPlan(selection, bins, classify, class_weight, notes_orders=True, missing=marker)


def _plan_like(reference: object, shaping: Mapping[str, object]) -> BinningPlan:
    if not isinstance(reference, Dataset):
        raise TypeError(f"reference must be a Dataset, not {type(reference).__name__}.")
    for name, value in shaping.items():
        if value is not None:
            raise ValueError(
                f"{name} does not apply with reference=, which makes an evaluation set with the "
                "reference's features and bins. Leave it out."
            )
    return BinningPlan.like(reference._stored)


def _paths(directories: Any) -> list[str]:
    is_many = isinstance(directories, Iterable) and not isinstance(directories, str | bytes)
    listed = list(directories) if is_many else [directories]
    problem = f"directories must be a path or a list of paths, not {directories!r}."
    if not all(isinstance(each, str | os.PathLike) for each in listed):
        raise TypeError(problem)
    if not listed:
        raise ValueError(problem)
    # The working directory may change while the Dataset is in use.
    return [os.path.abspath(each) for each in listed]
