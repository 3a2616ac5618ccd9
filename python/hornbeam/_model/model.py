"""The fitted trees of any family, ready to serve. Importing this needs NumPy alone."""

import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hornbeam import _core
from hornbeam._base.baseline import Baseline
from hornbeam._base.threads import resolve_threads
from hornbeam._input import read_prediction
from hornbeam._input.lists import refuse_lists
from hornbeam._input.offsets import NEEDED_AGAIN, Adjustment, read_adjusted
from hornbeam._input.per_row import ColumnNames
from hornbeam._input.problem import Problem
from hornbeam._input.queries import collected
from hornbeam._model import file
from hornbeam._model.explain import Explainable
from hornbeam._model.expression.expressible import Expressible
from hornbeam._model.expression.signature import Signature
from hornbeam._model.intervals import REPORTED, Intervals, central_levels, check_levels
from hornbeam._model.nodes import node_frame, word_frame

if TYPE_CHECKING:
    import polars as pl

    from hornbeam._model.convert.formula import Description


_OWNER = "the model"
_UNADJUSTED = Adjustment()
# A forest gives a function, so that it calibrates only when it must.
_Calibration = Intervals | Callable[[], Intervals | None] | None


class Model(Explainable, Expressible):
    """An immutable tree model: what an estimator's `model_` holds, and what `Model.load` opens.

    Any number of threads may predict from one model at once.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, or a multi-label target's columns. Only a classifier has them.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only a model fitted on a table has them.
    feature_importances_ : ndarray
    n_trees : int

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[0], [1]] * 20, ["no", "yes"] * 20
    >>> hb.BoosterClassifier(n_estimators=5).fit(X, y).save("model.hornbeam")
    >>> hb.Model.load("model.hornbeam").predict([[1], [0]]).tolist()
    ['yes', 'no']
    """

    __slots__ = (
        "__weakref__",
        "_baseline",
        "_calibration",
        "_classes",
        "_label_types",
        "_native",
        "_needs",
        "_schema",
    )
    _native: _core.Model
    _schema: _core.Schema
    _classes: NDArray[Any] | None
    # Those of `NEEDED_AGAIN` that the fit had, each with its column's name if it had one.
    _needs: dict[str, ColumnNames]
    # NumPy's name for the type of each category of integers, unless int64. XGBoost insists on it.
    _label_types: dict[str, str]
    # Only a survival model has one.
    _baseline: Baseline | None
    _calibration: _Calibration

    def __init__(
        self,
        core: _core.Model,
        classes: NDArray[Any] | None = None,
        needs: Mapping[str, ColumnNames] | None = None,
        label_types: Mapping[str, str] | None = None,
        baseline: Mapping[str, Any] | None = None,
        intervals: _Calibration | dict[str, Any] = None,
    ) -> None:
        if not isinstance(core, _core.Model):
            raise TypeError("a Model comes from Model.load(path) or a fitted estimator's model_.")
        labels = None if classes is None else np.array(classes)
        expected = None if core.n_classes is None else (core.n_classes,)
        if (None if labels is None else labels.shape) != expected:
            raise ValueError(f"the labels do not match the model's {core.n_classes or 0} classes.")
        object.__setattr__(self, "_needs", check_needs(needs or {}))
        types = {str(name): str(kind) for name, kind in dict(label_types or {}).items()}
        object.__setattr__(self, "_label_types", types)
        object.__setattr__(self, "_baseline", None if baseline is None else Baseline.read(baseline))
        calibration = Intervals(**intervals) if isinstance(intervals, dict) else intervals
        object.__setattr__(self, "_calibration", calibration)
        object.__setattr__(self, "_native", core)
        object.__setattr__(self, "_schema", core.schema)
        object.__setattr__(self, "_classes", labels)

    def predict(
        self,
        X: object,
        *,
        exposure: object = None,
        offset: object = None,
        n_jobs: int | None = None,
        _owner: str = _OWNER,
    ) -> NDArray[Any]:
        """Predict a value, or the most probable class, for each row.

        Parameters
        ----------
        X : array, table or dict
            A table is matched to the features by column name. A dict is one row, in which None
            is missing.
        exposure : array, number or str, optional
            For a model fitted with an exposure: what multiplies each row's rate, so 1 gives rates.
            By default, the column of `X` that was named in `fit`.
        offset : array, number or str, optional
            For a model fitted with an offset: what is added to each row's raw score. By default,
            the column of `X` that was named in `fit`.
        n_jobs : int, optional
            The number of threads; by default, all that the process may use.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) with several outputs or labels
            A label is 1 where its probability is above a half, and otherwise 0.
        """
        if self._needs or exposure is not None or offset is not None:
            responses = self._predict_with(
                X, {"exposure": exposure, "offset": offset}, n_jobs, _owner
            )
            return self._decide(responses)
        table, threads = self._read(X, n_jobs, _owner)
        if self._classes is None:
            return _flat_if_single(self._native.predict(table, threads))
        if self._is_multilabel:
            return self._decide(self._native.predict(table, threads))
        return self._classes.take(self._native.predict_class(table, threads).ravel())

    def predict_proba(
        self, X: object, *, offset: object = None, n_jobs: int | None = None, _owner: str = _OWNER
    ) -> NDArray[np.float64]:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array or table
        offset : array, number or str, optional
            As in `predict`.
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        if self._classes is None:
            raise TypeError("a regression model has no class probabilities. Use predict.")
        if self._needs or offset is not None:
            return self._predict_with(X, {"offset": offset}, n_jobs, _owner)
        table, threads = self._read(X, n_jobs, _owner)
        return self._native.predict(table, threads)

    def predict_interval(
        self,
        X: object,
        coverage: float = 0.8,
        *,
        exposure: object = None,
        offset: object = None,
        n_jobs: int | None = None,
        _owner: str = _OWNER,
    ) -> NDArray[np.float64]:
        """Predict a range that holds the target in a given share of rows.

        This needs a regression forest, or a booster that was fitted with `intervals=True`.

        Parameters
        ----------
        X : array, table or dict
        coverage : float, default 0.8
            Above 0 and below 1. The target is as likely to be above the range as below it.
        exposure, offset : array, number or str, optional
            As in `predict`.
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper bound, which both belong to the range.
        """
        return self.predict_quantiles(
            X,
            central_levels(coverage),
            exposure=exposure,
            offset=offset,
            n_jobs=n_jobs,
            _owner=_owner,
        )

    def predict_quantiles(
        self,
        X: object,
        q: ArrayLike,
        *,
        exposure: object = None,
        offset: object = None,
        n_jobs: int | None = None,
        _owner: str = _OWNER,
    ) -> NDArray[np.float64]:
        """Predict quantiles of the target, for a model that has intervals. They never cross.

        Parameters
        ----------
        X : array, table or dict
        q : float or list of float
            Levels above 0 and below 1.
        exposure, offset : array, number or str, optional
            As in `predict`.
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows, len(q)), or (n_rows,) if `q` is one number
        """
        intervals, levels = self._require_intervals(_owner), check_levels(q)
        trees = intervals.trees
        # Saving leaves each set of trees only the labels that it needs, so each reads X for itself.
        is_read_twice = trees is not None and trees.schema != self._schema
        X = collected(X) if is_read_twice else X
        given = {"exposure": exposure, "offset": offset}
        table, threads, adjustment = self._read_with(X, given, n_jobs, _owner)
        predictions = self._respond(self._native.predict_raw(table, threads), adjustment)[:, 0]
        if trees is not None and is_read_twice:
            table = read_prediction(X, trees.schema, threads=threads, owner=_owner, warn=False)
        factors = 1.0 if trees is None else trees.predict(table, threads)[:, 0]
        quantiles = intervals.quantiles(predictions, factors, levels)
        return quantiles if np.ndim(q) else quantiles[:, 0]

    def predict_raw(
        self, X: object, *, n_jobs: int | None = None, _owner: str = _OWNER
    ) -> NDArray[np.float64]:
        """Compute the scores before the link: the base score plus each tree's leaf.

        An offset or exposure is no part of them.

        Parameters
        ----------
        X : array or table
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            With two classes, the log odds of `classes_[1]` alone.
        """
        return _flat_if_single(self._native.predict_raw(*self._read(X, n_jobs, _owner)))

    def predict_survival(
        self,
        X: object,
        times: object,
        *,
        offset: object = None,
        n_jobs: int | None = None,
        _owner: str = _OWNER,
    ) -> NDArray[np.float64]:
        """Predict the chance that a survival model's event comes after each of some times.

        Parameters
        ----------
        X : array or table
        times : number or list of numbers
            In the units of the training times.
        offset : array, number or str, optional
            As in `predict`.
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows, n_times)
            Cox's curves stay level after the last event in training.
        """
        baseline = self._survival_baseline()
        return baseline.survival(
            self.predict(X, offset=offset, n_jobs=n_jobs, _owner=_owner), times
        )

    def predict_time(
        self,
        X: object,
        q: object = 0.5,
        *,
        offset: object = None,
        n_jobs: int | None = None,
        _owner: str = _OWNER,
    ) -> NDArray[np.float64]:
        """Predict the time by which a survival model's event has come with the chance `q`.

        Parameters
        ----------
        X : array or table
        q : number or list of numbers, default 0.5
            Above 0 and below 1. The default gives the median.
        offset : array, number or str, optional
            As in `predict`.
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_levels) for a list
            In Cox's model, a time after the last event in training is unknown, and is infinity.
        """
        baseline = self._survival_baseline()
        return baseline.time(self.predict(X, offset=offset, n_jobs=n_jobs, _owner=_owner), q)

    def apply(
        self, X: object, *, n_jobs: int | None = None, _owner: str = _OWNER
    ) -> NDArray[np.int64]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array or table
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Node numbers, as in `trees_to_frame`.
        """
        return self._native.apply(*self._read(X, n_jobs, _owner))

    def trees_to_frame(self) -> "pl.DataFrame":
        """Describe the trees, with a row for each node.

        Returns
        -------
        polars.DataFrame
            - `tree`, `node`, `depth`: where the node is. The root is node 0, at depth 0.
            - `output`: the first raw score that the tree adds to.
            - `left`, `right`: the children. These and the rest of a split are null at a leaf.
            - `feature`, and either `threshold` (smaller values go left) or `categories` (the
              labels, as text, that go left). A derived column has a name such as `a / b`.
            - `missing_left`: the way of missing values and unseen levels.
            - `rows`, `cover`, `impurity`: the training rows, their summed weight and their
              impurity. In the booster, the last two are summed Hessians and similarity.
            - `gain`: what the split gained.
            - `value`: what the node adds as a leaf; a list if trees add to several outputs.
        """
        return node_frame(self._native, self._split_schema())

    def word_importances(self) -> "pl.DataFrame":
        """List the words of the text features, those that matter most first.

        Returns
        -------
        polars.DataFrame
            - `feature`, `word`: a word or a pair of words, in lower case.
            - `importance`: its share of the model's total gain. That of a text's linear score is
              shared among the words by how much each one varies it.
            - `score`: the linear score of the word by itself, which is positive if the word goes
              with a higher target, or with `label`.
            - `label`: the class, or the position of the target, that the score is for.
        """
        return word_frame(self._native, self._classes)

    def _split_schema(self) -> _core.Schema:
        """What the splits refer to: the features, and then the derived columns."""
        labels = [] if self._classes is None else [str(label) for label in self._classes]
        return _core.split_schema(self._native, labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.
        """
        file.write(path, self._trimmed()._describe())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        """Open a saved model or estimator, without scikit-learn, Polars or pickle.

        Parameters
        ----------
        path : str or path

        Returns
        -------
        Model

        Raises
        ------
        ValueError
            If the file is truncated, damaged, from a newer version, or not a model.
        """
        record = file.read(path)
        if "model" not in record:
            raise ValueError(
                f"{os.fsdecode(path)!r} holds a {record['holds']}. Open it with hornbeam.load."
            )
        with file.checking(path):
            return Model(**record["model"])

    def to_xgboost(self, path: str | os.PathLike[str], *, allow_rounding: bool = False) -> None:
        """Write the model to a file that XGBoost's `load_model` reads.

        Parameters
        ----------
        path : str or path
            The file is JSON if this ends in `.json`, and otherwise UBJSON.
        allow_rounding : bool, default False
            Whether to round, and not refuse, thresholds that are too fine for XGBoost's 32 bits.

        Raises
        ------
        ValueError
            If XGBoost could not predict the same, as with derived columns. The message names the
            column or the feature.
        """
        refuse_lists(self._schema, "an XGBoost file", "Fit with a column for each element or tag.")
        for name in self._needs:
            raise ValueError(
                f"cannot export to XGBoost: its files cannot ask for the {name} that the model "
                "needs. Use to_onnx."
            )
        core = self._native.without_unused_categories() or self._native
        _core.to_xgboost(core, self._label_types, os.fsdecode(path), bool(allow_rounding))

    def to_onnx(self, path: str | os.PathLike[str], *, coverage: float | None = None) -> None:
        """Write the model as an ONNX graph that computes in 64 bits. This needs the `onnx` extra.

        The graph takes one matrix `X` or, after a fit on a table, a column for each feature. It
        gives `prediction`, or `label` and `probabilities`.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.
        coverage : float, optional
            For a model with intervals: also give `lower` and `upper`, as `predict_interval` does.

        Raises
        ------
        ValueError
            If the model reads free text or tags. The message names the column.
        """
        from hornbeam._model.convert.onnx import to_bytes

        _core.write_file(os.fsdecode(path), to_bytes(self._formulas(coverage)))

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "duckdb",
        keep: str | Sequence[str] = (),
        *,
        coverage: float | None = None,
    ) -> str:
        """Write the model as one `SELECT` over a table. This needs the `sql` extra.

        Parameters
        ----------
        table : str or list of str
            A table or view with the features' columns, such as `"orders"` or `"shop.orders"`.
            Give the parts as a list if one of them holds a full stop.
        dialect : {"duckdb", "postgres", "sqlite"}, default "duckdb"
        keep : list of str, optional
            Columns of the table to give as they are, such as a key.
        coverage : float, optional
            For a model with intervals: also give `lower` and `upper`, as `predict_interval` does.

        Returns
        -------
        str
            A query that gives the `keep` columns, then `prediction`, and then for a classifier
            `probability_<label>` for each class. Several outputs are `prediction_0` and so on,
            and the labels of a multi-label model are `prediction_<label>`.

        Raises
        ------
        ValueError
            If SQL could not predict the same, as with free text. The message names the cause.
        """
        from hornbeam._model.convert.sql import to_sql

        return to_sql(self._formulas(coverage), table, dialect, keep)

    @staticmethod
    def from_xgboost(path: object, *, all_rounds: bool | None = None) -> "Model":
        """Import a model that XGBoost trained.

        Parameters
        ----------
        path : str, path, Booster or fitted estimator
            A file is what `save_model` wrote, in JSON or UBJSON. XGBoost need not be installed.
        all_rounds : bool, optional
            After early stopping, whether to keep the rounds that follow the best one. By default
            it does as the source's `predict` does: a Booster keeps them, and an estimator does not.

        Returns
        -------
        Model

        Raises
        ------
        ValueError
            If the file is damaged, or holds what a `Model` cannot, such as `gblinear`.
        """
        from hornbeam._model.convert.foreign import read_xgboost

        core, classes, label_types = read_xgboost(path, all_rounds)
        return Model(core, classes, label_types=label_types)

    @staticmethod
    def from_lightgbm(path: object, *, category_columns: list[str] | None = None) -> "Model":
        """Import a model that LightGBM trained.

        Parameters
        ----------
        path : str, path, Booster or fitted estimator
            A file is what `save_model` wrote. LightGBM need not be installed.
        category_columns : list of str, optional
            The columns that were pandas categories. An error or a warning asks for them if the
            file leaves doubt, as it can when some were ordered.

        Returns
        -------
        Model

        Raises
        ------
        ValueError
            If the file is damaged, or holds what a `Model` cannot, such as linear trees.
        """
        from hornbeam._model.convert.foreign import read_lightgbm

        return Model(*read_lightgbm(path, category_columns))

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels."""
        if self._classes is None:
            raise AttributeError("a regression model has no classes_.")
        return self._classes.copy()

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return len(self._schema)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features."""
        if not self._schema.named:
            raise AttributeError("a model fitted without column names has no feature_names_in_.")
        return np.array(self._schema.names, dtype=object)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the total gain, or zeros if there is no split."""
        return self._native.feature_importances()

    @property
    def coverage_(self) -> "pl.DataFrame":
        """The `coverage` and mean `width` on held-out rows, for some `nominal` coverages."""
        if (intervals := self._intervals) is None:
            raise AttributeError("a model without intervals has no coverage_.")
        import polars as pl

        coverage, width = intervals.measured
        return pl.DataFrame({"nominal": REPORTED, "coverage": coverage, "width": width})

    @property
    def n_trees(self) -> int:
        """The number of trees. A round of boosting adds one for each output."""
        return self._native.n_trees

    def __repr__(self) -> str:
        n_classes = self._native.n_classes
        words = ("label", "labels") if self._is_multilabel else ("class", "classes")
        task = "regression" if n_classes is None else _count(n_classes, *words)
        task = task if self._baseline is None else "survival"
        return (
            f"<hornbeam.Model: {task}, {_count(self.n_features_in_, 'feature', 'features')}, "
            f"{_count(self.n_trees, 'tree', 'trees')}, "
            f"{_count(self._native.n_nodes, 'node', 'nodes')}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, ("Model", *self.__getstate__())

    # skops, which MLflow saves with, never calls the function that `__reduce__` names.
    def __getstate__(self) -> tuple[bytes, list[object]]:
        return file.dumps(self._trimmed()._describe())

    def __setstate__(self, state: tuple[bytes, list[object]]) -> None:
        Model.__init__(self, **file.loads(*state)["model"])

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name!r}: a Model is immutable.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete {name!r}: a Model is immutable.")

    def _trimmed(self) -> "Model":
        """What is written out: the same predictions, without the labels that they do not need."""
        core, intervals = self._native.trimmed() or self._native, self._intervals
        arguments: tuple[Any, ...] = (*self._beside, intervals and intervals.trimmed())
        return Model(core, *arguments)

    @property
    def _intervals(self) -> Intervals | None:
        return self._calibration() if callable(self._calibration) else self._calibration

    def _require_intervals(self, owner: str = _OWNER) -> Intervals:
        if (intervals := self._intervals) is None:
            raise ValueError(
                f"{owner} has no intervals. Fit a BoosterRegressor with intervals=True, or a "
                "RandomForestRegressor that leaves rows out of bag."
            )
        return intervals

    def _formulas(self, coverage: float | None = None) -> "Description":
        """What ONNX and SQL are written from."""
        from hornbeam._model.convert.description import describe

        core, interval = self._native.trimmed() or self._native, None
        if coverage is not None:
            interval = self._require_intervals().trimmed(), central_levels(coverage)
        return describe(core, self._classes, self._needs, interval)

    def _describe(self) -> file.Record:
        """A file's record of the model, which holds the constructor's arguments by name."""
        fields = zip(("classes", "needs", "label_types", "baseline"), self._beside, strict=True)
        record = {"core": self._native, **dict(fields)}
        if (intervals := self._intervals) is not None:
            record["intervals"] = vars(intervals)
        return {"holds": "tree model", "model": record}

    @property
    def _is_multilabel(self) -> bool:
        return _core.link_name(self._native) == "Labels"

    @property
    def _beside(self) -> tuple[Any, ...]:
        """The constructor's arguments that other trees can share: all but core and intervals."""
        return (
            self._classes,
            self._needs,
            self._label_types,
            self._baseline and vars(self._baseline),
        )

    def _signature(self) -> Signature:
        methods = ["predict", "predict_raw", "shap_values"]
        if self._classes is not None:
            methods.insert(1, "predict_proba")
        if self._calibration is not None:
            methods.append("predict_interval")
        return Signature(
            names=self._schema.names if self._schema.named else None,
            n_features=self.n_features_in_,
            classes=self._classes,
            n_outputs=self._native.n_outputs,
            needs=self._needs,
            methods={name: getattr(self, name) for name in methods},
            is_multilabel=self._is_multilabel,
        )

    def _explained(self, n_jobs: int | None) -> tuple["Model", int | None, str]:
        return self, n_jobs, _OWNER

    def _survival_baseline(self) -> Baseline:
        if self._baseline is None:
            raise TypeError("only a model that BoosterSurvival fitted has survival curves.")
        return self._baseline

    def _predict_with(
        self, X: object, given: Mapping[str, object], n_jobs: int | None, owner: str
    ) -> NDArray[np.float64]:
        table, threads, adjustment = self._read_with(X, given, n_jobs, owner)
        if adjustment.offsets is None:
            return adjustment.scale(self._native.predict(table, threads))
        return self._respond(self._native.predict_raw(table, threads), adjustment)

    def _respond(self, raw: NDArray[np.float64], adjustment: Adjustment) -> NDArray[np.float64]:
        return adjustment.scale(self._native.respond(adjustment.shift(raw)))

    def _decide(self, responses: NDArray[np.float64]) -> NDArray[Any]:
        if self._classes is None:
            return _flat_if_single(responses)
        if self._is_multilabel:
            return (responses > 0.5).astype(np.int64)
        labels: NDArray[Any] = self._classes[responses.argmax(axis=1)]
        return labels

    def _read_with(
        self, X: object, given: Mapping[str, object], n_jobs: int | None, owner: str
    ) -> tuple[_core.Table, int | None, Adjustment]:
        if not self._needs and all(value is None for value in given.values()):
            return *self._read(X, n_jobs, owner), _UNADJUSTED
        threads = resolve_threads(n_jobs)
        n_classes = None if self._is_multilabel else self._native.n_classes
        outputs = Outputs(self._schema, self._native.n_outputs, n_classes)
        table, adjustment = read_adjusted(X, given, self._needs, outputs, threads, owner)
        return table, threads, adjustment

    def _read(self, X: object, n_jobs: int | None, owner: str) -> tuple[_core.Table, int | None]:
        # Counting the cores takes longer than predicting a row, so it is left to the core.
        threads = None if n_jobs is None else resolve_threads(n_jobs)
        return read_prediction(X, self._schema, threads=threads, owner=owner), threads


class Outputs(NamedTuple):
    """What `read_adjusted` needs of a model. Labels do not compete, so they are no classes here."""

    schema: _core.Schema
    n_outputs: int
    n_classes: int | None


def check_needs(needs: Mapping[str, ColumnNames]) -> dict[str, ColumnNames]:
    for name, column in needs.items():
        columns = column if isinstance(column, list) else [column]
        if name not in NEEDED_AGAIN or not all(isinstance(c, str | None) for c in columns):
            raise ValueError(f"the model needs {name!r} in a form that this version lacks.")
    return dict(needs)


def public(name: str) -> Any:
    """What hornbeam exports under this name, or None. A file can pick a class in no other way."""
    package = import_module("hornbeam")
    return getattr(package, name) if name in package.__all__ else None


def unpickle(name: str, *saved: Any) -> Any:
    """Pickles call this as `hornbeam.unpickle`. An estimator gets its state afterwards."""
    return Model(**file.loads(*saved)["model"]) if saved else object.__new__(public(name))


unpickle.__module__ = "hornbeam"


def _flat_if_single(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    return columns.ravel() if columns.shape[1] == 1 else columns


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def model_of(problem: Problem, core: _core.Model, intervals: _Calibration = None) -> Model:
    """A learner's trees, with the problem's labels and the arguments that prediction needs."""
    needs = {name: problem.sources[name] for name in NEEDED_AGAIN if name in problem.sources}
    return Model(core, problem.classes, needs, problem.label_types, intervals=intervals)
