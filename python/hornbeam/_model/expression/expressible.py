"""Predictions as Polars expressions, for any model that can describe itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hornbeam._model.expression.signature import Signature

if TYPE_CHECKING:
    import polars as pl


class Expressible:
    """Gives `expr` to a class that has `_signature`."""

    __slots__ = ()

    def expr(
        self,
        method: str = "predict",
        *,
        label: object = None,
        coverage: float | None = None,
        columns: Sequence[str | pl.Expr] | None = None,
        exposure: str | float | pl.Expr | None = None,
        offset: str | float | pl.Expr | Sequence[str | pl.Expr] | None = None,
    ) -> pl.Expr:
        """Make a Polars expression that predicts, in an eager, lazy or streaming query.

        Parameters
        ----------
        method : {"predict", "predict_proba", "predict_raw", "decision_function", "shap_values"}
            The result is named after it. Several values for a row make a struct, with a field
            for each class, output or feature. A model with intervals also has "predict_interval",
            whose fields are `lower` and `upper`.
        label : object, optional
            A class, or the position of a regression's output: gives its field alone.
        coverage : float, optional
            That of "predict_interval", 0.8 by default.
        columns : list of str or polars.Expr, optional
            One for each feature, in order. By default, the columns of the features' names. A
            model fitted on an array needs them.
        exposure, offset : str, number or polars.Expr, optional
            As in `predict`. By default, the columns that were named in `fit`.

        Returns
        -------
        polars.Expr

        Examples
        --------
        >>> import hornbeam as hb, polars as pl
        >>> days = pl.DataFrame({"sky": ["grey", "blue"] * 20, "rain": [True, False] * 20})
        >>> model = hb.BoosterClassifier(n_estimators=5).fit(days, "rain")
        >>> days.head(2).select(model.expr("predict_proba", label=True) > 0.5).rows()
        [(True,), (False,)]
        """
        # Imported here, so that serving a model does not import Polars.
        from hornbeam._model.expression.query import express

        given = {"exposure": exposure, "offset": offset}
        return express(self._signature(), method, label, columns, given, coverage)

    def _signature(self) -> Signature:
        raise NotImplementedError
