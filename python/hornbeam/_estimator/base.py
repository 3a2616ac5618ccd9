"""The base of every estimator: its fitted state, its features, scoring, saving and pickling."""

import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score

from hornbeam._base.settings import Flag
from hornbeam._estimator.peers import answering_peers, explain, refuse_unknown
from hornbeam._estimator.review import Reviewable
from hornbeam._model import file
from hornbeam._model.model import unpickle

# These say how to run, not what to learn. Saving them would make equal models differ on disk.
_RUN_ONLY = ("n_jobs", "memory_limit", "verbose")
# The key of a file's bytes in a pickle's state. No attribute has a space in its name.
_FITTED = "fitted state"


class Estimator(Reviewable):
    """A family lists its fitted attributes, and converts any that are not plain data."""

    # What its file says that it holds.
    _holds: ClassVar[str]
    # The attribute that exists only after a fit.
    _fitted_if: ClassVar[str]
    # The fitted attributes that are saved as they are.
    _results: ClassVar[tuple[str, ...]] = ()
    # Those that `_pack` converts or drops, which a pickle must not hold as they are.
    _converted: ClassVar[tuple[str, ...]] = ()

    # Hidden from type checkers, which would take it to mean that any keyword is allowed.
    if not TYPE_CHECKING:

        def __new__(cls, /, *arguments, **settings):
            refuse_unknown(cls, cls.__init__, settings)
            return super().__new__(cls)

    def __init_subclass__(cls, **options: Any) -> None:
        if "fit" in vars(cls) and cls.__module__.startswith("hornbeam."):
            cls.fit = answering_peers(cls.fit)
        super().__init_subclass__(**options)

    def set_params(self, **params: Any) -> Self:
        """Change settings, as in scikit-learn.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If a name is not a setting. The message gives our name for another library's.
        """
        known = self.get_params(deep=False)
        if unknown := [name for name in params if name.partition("__")[0] not in known]:
            raise ValueError(explain(type(self), unknown, "Invalid parameter"))
        super().set_params(**params)
        return self

    def save(self, path: str | os.PathLike[str], training_rows: bool = False) -> None:
        """Write the fitted estimator to a file that `hornbeam.load` reads.

        `Model.load` reads it too, unless it is a linear model or bagging.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.
        training_rows : bool, default False
            Whether to write what forests and bagging know of single training rows, such as their
            targets. After loading, `predict_quantiles`, `oob_permutation_importance` and
            `oob_prediction_` need it. Other models keep no such record.

        Raises
        ------
        TypeError
            If the members of bagging are not hornbeam's tree models. Pickle it instead.
        """
        self._check_fitted()
        file.write(path, self._describe(Flag().check("training_rows", training_rows)))

    @property
    def n_features_in_(self) -> int:
        """The number of features, or of the columns in `feature_names_in_`."""
        self._check_fitted()
        if (count := self._n_features) is None:
            raise AttributeError("an estimator fitted without columns has no n_features_in_.")
        return int(count)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features. Defined only after a fit on a table.

        If a tree estimator's `fit` was given no column's name, these are all the columns of X, as
        in scikit-learn, whatever `features` and `ignore` say. `model_.feature_names_in_` holds the
        features alone.
        """
        self._check_fitted()
        if (names := self._names) is None:
            raise AttributeError("a model fitted without column names has no feature_names_in_.")
        return np.array(names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_if in vars(self)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if type(self) is not family_of(self):
            return super().__reduce_ex__(protocol)
        return unpickle, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """Settings and the user's own attributes go to pickle, and the fit into a file's bytes."""
        state = dict(super().__getstate__())
        if self._fitted_if in state:
            for name in (*self._results, *self._converted):
                state.pop(name, None)
            state[_FITTED] = file.dumps({"holds": "pickled fit", "results": self._pack()})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != _FITTED})
        if _FITTED in state:
            self._unpack(file.loads(*state[_FITTED])["results"])

    def _check_fitted(self) -> None:
        if self._fitted_if not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _require_target(self, y: object) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Give the target's values, or its column name."
            )

    def _score(self, X: Any, y: object, sample_weight: object, **needed: object) -> float:
        self._check_fitted()
        X, given = self._read_truth(X, {"y": y, "sample_weight": sample_weight})
        metric = accuracy_score if is_classifier(self) else r2_score
        predicted = self.predict(X, **needed)
        return float(metric(given["y"], predicted, sample_weight=given["sample_weight"]))

    def _read_truth(self, X: Any, per_row: dict[str, object]) -> tuple[Any, dict[str, object]]:
        """The rows to predict, and `per_row` with values in place of column names."""
        raise NotImplementedError

    def _pack(self) -> dict[str, Any]:
        """The fitted attributes, as values that `record.encode` takes."""
        return {name: getattr(self, name) for name in self._results}

    def _unpack(self, results: Mapping[str, Any]) -> None:
        self.__dict__.update({name: results[name] for name in self._results})

    def _without_training_rows(self) -> Self:
        return self

    def _describe(self, training_rows: bool) -> file.Record:
        """All that a file keeps."""
        return {
            "holds": self._holds,
            "class": family_of(self).__name__,
            "settings": saved_settings(self),
            "results": (self if training_rows else self._without_training_rows())._pack(),
        }

    def _restore(self, record: file.Record) -> None:
        """Become fitted, from what `_describe` gave."""
        self._unpack(record["results"])


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """An estimator of a number, whose `predict` takes an exposure and an offset."""

    def score(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        exposure: object = None,
        offset: object = None,
    ) -> float:
        """Compute R².

        Parameters
        ----------
        X : array or table
        y, sample_weight : array or str
            Values, or the name of a column of `X`.
        exposure, offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        float
        """
        return self._score(X, y, sample_weight, exposure=exposure, offset=offset)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """An estimator of a class, whose `predict` takes an offset."""

    def score(
        self, X: object, y: object, sample_weight: object = None, *, offset: object = None
    ) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array or table
        y, sample_weight : array or str
            Values, or the name of a column of `X`.
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        float
        """
        return self._score(X, y, sample_weight, offset=offset)


def saved_settings(estimator: object) -> dict[str, Any]:
    names = setting_names(family_of(estimator))
    return {name: getattr(estimator, name) for name in names if name not in _RUN_ONLY}


@cache
def setting_names(family: Any) -> tuple[str, ...]:
    """Cached, because reading a signature takes longer than saving a small model."""
    return tuple(family().get_params())


def family_of(estimator: object) -> Any:
    """A user's subclass is saved as the class of ours that it extends."""
    return next(each for each in type(estimator).__mro__ if each.__module__.startswith("hornbeam."))
