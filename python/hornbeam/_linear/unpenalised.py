"""What the maximum-likelihood models share: formulas, the fit, its warnings and its reports."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning

from hornbeam._base.settings import Flag, Integer
from hornbeam._input.frames import as_frame
from hornbeam._input.selection import choose_features, positions, unknown_column
from hornbeam._linear.basis import Basis
from hornbeam._linear.design import Design
from hornbeam._linear.families import Family
from hornbeam._linear.formula import Formula
from hornbeam._linear.inference import Refit, Statistics, coefficients_of, pack_root, unpack_root
from hornbeam._linear.likelihoods import ClassLikelihood, FamilyLikelihood, Likelihood
from hornbeam._linear.solver import Solution, solve
from hornbeam._linear.training import Trainable, Training

# The covariance of this many coefficients takes half a gigabyte.
_MOST_COEFFICIENTS = 8192
# With fewer rows, a category with a level for each row may be a deliberate saturated model.
_FEW_ROWS = 50

PARAMETERS = """formula : str, optional
        Such as ``"price ~ carat * cut + I(carat**2)"``, which needs the `formula` extra. By
        default each feature is a term.
    baseline : dict, optional
        For some categories, the level that has no coefficient. By default it is the first level
        of an Enum, or the first label in sorted order.
    fit_intercept : bool, default=True
        Without an intercept, the first category has a coefficient for every level.
    features, ignore, categorical_features : list of columns, optional
        The columns to use, to leave out, and to treat as categories although they are numbers."""

ATTRIBUTES = """coef_, intercept_
        `coef_` follows `coef_names_`. A collinear column's is 0.
    collinear_ : list of str
        The columns that were left out because earlier ones determine them.
    converged_ : bool
        False after separation, divergence or too many steps. There are then no tests.
    n_iter_ : int
    deviance_, null_deviance_, log_likelihood_, aic_, dispersion_ : float
    residual_df_ : int"""


class NotAvailableError(ValueError, AttributeError):
    """A result that this kind of fit does not have, for which `hasattr` is False."""


class MaximumLikelihood(Trainable):
    """The base of `LinearRegression`, `LogisticRegression` and `GLM`."""

    _results: ClassVar[tuple[str, ...]] = ("converged_", "n_iter_", "_record")
    _converted = (*Trainable._converted, "_refit")

    formula: str | None
    baseline: Mapping[Any, object] | None
    fit_intercept: bool
    converged_: bool
    n_iter_: int
    # The fields of `Statistics`, or None after a fit with a penalty.
    _record: dict[str, Any] | None

    def summary(self, *, exponentiate: bool = False, level: float = 0.95) -> pl.DataFrame:
        """Test each coefficient against zero: by t in least squares, and otherwise by Wald's z.

        Parameters
        ----------
        exponentiate : bool, default=False
            Give `estimate`, `lower` and `upper` as odds ratios or rate ratios. The other columns
            stay on the scale of the link.
        level : float, default=0.95
            The confidence of the intervals.

        Returns
        -------
        polars.DataFrame
            `term`, `estimate`, `std_error`, `statistic`, `p_value`, `lower` and `upper`, with the
            intercept first. More than two classes add `class`, each against the first. A collinear
            column's row is null, and so is every test unless the fit converged.
        """
        statistics, names = self._statistics, self._column_names
        estimates = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)])
        estimates = estimates[-statistics.n_scores :, -len(names) :]
        tests = statistics.tests(estimates, level, Flag().check("exponentiate", exponentiate))
        table = pl.DataFrame({"term": names * len(estimates), **tests})
        if self._classes is None or len(estimates) == 1:
            return table
        labels = pl.Series("class", np.repeat(self._classes[1:], len(names)).tolist())
        return table.with_columns(labels)

    def anova(self) -> pl.DataFrame:
        """Test what each term adds to the terms before it, as R's `anova` does.

        Except in least squares this refits the model, so it needs the training rows: they must be
        unchanged, and a loaded or unpickled model no longer has them.

        Returns
        -------
        polars.DataFrame
            A row for each term and one for the residual, with `df`, `sum_of_squares` and
            `mean_square` or else `deviance`, `statistic` and `p_value`. The statistic is F where a
            dispersion is estimated, and otherwise chi-square.
        """
        statistics, design = self._statistics, self._design
        return statistics.anova(design.term_names, design.widths, vars(self).get("_refit"))

    @property
    def collinear_(self) -> list[str]:
        """The columns that were left out because earlier ones determine them."""
        return _without(self._column_names, self._statistics.kept.tolist())

    @property
    def deviance_(self) -> float:
        """The deviance, which in least squares is the residual sum of squares."""
        return self._statistics.deviance

    @property
    def null_deviance_(self) -> float:
        """The deviance with only the intercept and the offset."""
        return self._statistics.null_deviance

    @property
    def dispersion_(self) -> float:
        """Pearson's estimate, or 1 for the binomial and Poisson families."""
        return self._statistics.dispersion

    @property
    def log_likelihood_(self) -> float:
        """NaN unless the fit converged, and for a Tweedie power above 2."""
        return self._statistics.log_likelihood

    @property
    def aic_(self) -> float:
        """Akaike's criterion. As in statsmodels, a dispersion does not count as a parameter."""
        return 2 * (self._statistics.n_coefficients - self.log_likelihood_)

    @property
    def residual_df_(self) -> int:
        """The rows of positive weight, less the coefficients that were estimated."""
        return self._statistics.residual_df

    def _pack(self) -> dict[str, Any]:
        record = self._record and self._record | {"root": pack_root(self._record["root"])}
        return super()._pack() | {"_record": record}

    def _unpack(self, results: Mapping[str, Any]) -> None:
        super()._unpack(results)
        self._record = self._record and self._record | {"root": unpack_root(self._record["root"])}

    @property
    def _statistics(self) -> Statistics:
        self._check_fitted()
        if self._record is None:
            raise NotAvailableError(
                "a penalty biases the coefficients, so this model has no tests, intervals or "
                "likelihood statistics. Fit with penalty=None."
            )
        return Statistics(**self._record)

    @property
    def _column_names(self) -> list[str]:
        return ["intercept"] * self._statistics.has_intercept + self._design.names

    def _read_terms(self, X: object, per_row: Mapping[str, object]) -> tuple[Training, bool]:
        """The rows with categories against their baselines, and whether there is an intercept."""
        has_intercept = Flag().check("fit_intercept", self.fit_intercept)
        if self.formula is None:
            rows, features = self._read_rows(X, per_row, self.features, self.categorical_features)
            design = Design.learn(features, baseline=self.baseline, n_whole=int(not has_intercept))
            return self._read_problem(design, features, rows, None), has_intercept
        frame = as_frame(X)
        named = {value: name for name, value in per_row.items() if isinstance(value, str)}
        if frame is None:
            shape = np.shape(cast("Any", X))
            keys: Sequence[object] = range(shape[1] if len(shape) == 2 else 0)
            names = available = [f"x{key}" for key in keys]
        else:
            keys, names = frame.keys, frame.names
            available = choose_features(frame, self.features, self.ignore, named)
        formula = Formula.parse(self.formula, available)
        per_row = {**per_row, "y": _target(per_row["y"], formula.response)}
        for column in formula.columns:
            if column not in names:
                raise unknown_column("formula", column, names)
            if column not in available or column == formula.response:
                raise ValueError(
                    f"formula has a term of the column {column!r}, which is not a feature: it is "
                    "the target or another per-row argument, or features= or ignore= leaves it out."
                )
        listed = [
            names[at] for at in positions(self.categorical_features, keys, "categorical_features")
        ]
        marked = [keys[names.index(name)] for name in dict.fromkeys(listed + formula.categories)]
        used = self.features if frame is None or not formula.columns else formula.columns
        rows, features = self._read_rows(X if frame is None else frame, per_row, used, marked)
        numeric = [
            name
            for name in formula.categories
            if name not in listed
            and not (frame is not None and frame.holds_integer_categories(name))
        ]
        has_intercept &= formula.has_intercept
        design = formula.design(features, self.baseline, has_intercept, numeric)
        return self._read_problem(design, features, rows, None), has_intercept

    def _maximise(
        self,
        X: object,
        per_row: Mapping[str, object],
        family: Family,
        max_iter: object,
        results: Mapping[str, object],
    ) -> Self:
        max_steps = Integer(1).check("max_iter", max_iter)
        training, has_intercept = self._read_terms(X, per_row)
        _check_size(training, has_intercept)
        columns, weights = training.columns(), training.weights
        live = slice(None) if weights is None or weights.all() else np.flatnonzero(weights)
        basis = Basis.of(columns if isinstance(live, slice) else columns.take(live), has_intercept)
        likelihood = _likelihood(training, family, live)
        solution = solve(basis, likelihood, max_steps)
        statistics = Statistics.of(solution, likelihood, max_steps)
        if solution.status != "converged" or len(solution.kept) < basis.width:
            _report(solution, ["intercept"] * has_intercept + training.design.names, max_steps)

        estimates, first_class = coefficients_of(solution, basis.width), int(training.n_classes > 2)
        coefficients = np.zeros((first_class + len(estimates), 1 + columns.shape[1]))
        coefficients[first_class:, 1 - has_intercept :] = estimates
        own = {
            "converged_": solution.status == "converged",
            "n_iter_": solution.n_steps,
            "_record": vars(statistics),
        }
        self._keep_fit(training, coefficients[:, 1:], coefficients[:, 0], {**results, **own})
        if not statistics.is_linear:
            self._refit = Refit(solution.basis, likelihood, max_steps)
        return self

    def _become(self, *fitted: Any, **named: Any) -> Self:
        super()._become(*fitted, **named)
        self.__dict__.pop("_refit", None)
        return self


def _target(y: object, response: str | None) -> object:
    if isinstance(y, str) and response not in (None, y):
        raise ValueError(f"y is {y!r}, but the formula's response is {response!r}. Give only one.")
    return response if y is None else y


def _check_size(training: Training, has_intercept: bool) -> None:
    """Refuse, before any memory is spent, a model that could not be held or could not be meant."""
    design, n_rows = training.design, len(training.targets)
    count = (sum(design.widths) + has_intercept) * max(training.n_classes - 1, 1)
    if not count:
        raise ValueError("the model has neither a term nor an intercept. Give it one.")
    for term in [term for term in design.terms if not isinstance(term, int)]:
        for factor in term:
            labels = [] if factor.category is None else design.schema.labels(factor.category)
            if len(labels or []) == n_rows > _FEW_ROWS:
                raise ValueError(
                    f"column {factor.name!r} has a level for each of the {n_rows:,} rows, like an "
                    "id, so it would fit them all and predict no other. Leave it out with ignore=."
                )
    if count > _MOST_COEFFICIENTS:
        width, name = max(zip(design.widths, design.term_names, strict=True))
        widest = f" The term {name!r} alone has {width:,} columns." if width > 1 else ""
        raise ValueError(
            f"the model has {count:,} coefficients, and the most without a penalty is "
            f"{_MOST_COEFFICIENTS:,}.{widest} Leave columns out with ignore=, merge rare levels, "
            "or use Ridge, Lasso or penalty=."
        )


def _likelihood(training: Training, family: Family, live: Any) -> Likelihood:
    weights = None if training.weights is None else training.weights[live]
    offsets = None if training.offsets is None else training.offsets[live]
    if training.n_classes > 2:
        offsets = None if offsets is None else offsets[:, 1:] - offsets[:, :1]
        codes = training.targets[live].astype(np.intp)
        return ClassLikelihood(codes, weights, offsets, family, training.n_classes)
    y = np.asarray(training.targets, dtype=np.float64)
    family.check_targets(y, training.weights, training.per_row["y"].label)
    return FamilyLikelihood(y[live], weights, offsets, family)


def _report(solution: Solution, names: list[str], max_steps: int) -> None:
    if collinear := _without(names, solution.kept.tolist()):
        warnings.warn(
            f"left out as collinear with earlier columns: {_listed(collinear)}. Their rows in "
            "summary() are null, and collinear_ names them all.",
            stacklevel=5,
        )
    culprits = _listed([names[at] for at in solution.kept[solution.culprits]])
    problems = {
        "separated": "perfect separation: the model predicts some outcomes with certainty, so the "
        f"likelihood has no maximum. It involves {culprits}. Drop such columns, merge rare levels "
        "or add a penalty.",
        "diverged": "the fit diverged: it ran to the edge of the possible means without reaching "
        "a maximum. Use another link, or fewer terms.",
        "not converged": f"the fit did not converge in {max_steps:,} steps. Raise max_iter, or use "
        "another link.",
    }
    if solution.status in problems:
        consequence = "The coefficients are not estimates, and the tests in summary() are null."
        warnings.warn(
            f"{problems[solution.status]} {consequence}", ConvergenceWarning, stacklevel=5
        )


def _without(names: list[str], kept: list[int]) -> list[str]:
    return [names[at] for at in sorted(set(range(len(names))) - set(kept))]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 10:,} more" if names[10:] else ""
    return ", ".join(map(repr, names[:10])) + more
