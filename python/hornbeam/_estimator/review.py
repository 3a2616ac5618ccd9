"""An estimator's report and its display in a notebook, which are loaded only when asked for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sklearn import get_config
from sklearn.base import BaseEstimator

if TYPE_CHECKING:
    from hornbeam._report.report import Report


class Reviewable(BaseEstimator):  # type: ignore[misc]
    """The methods by which a person looks a fitted estimator over."""

    def report(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        groups: object = None,
        time: object = None,
        exposure: object = None,
        offset: object = None,
        event: object = None,
        earliest: object = None,
        segments: str | Sequence[str] = (),
    ) -> "Report":
        """Review the model on rows that it has not seen.

        With a table, `y` and every other argument with a value for each row may be a column name.

        Parameters
        ----------
        X : array or table
        y, sample_weight : array or str
            As in `fit`.
        groups : array or str, optional
            A ranker's queries. For other models, rows that belong together, such as those of one
            customer. The intervals of the metrics then count groups, not rows.
        time : array or str, optional
            Without `groups`, those intervals then allow for errors that are alike at nearby times.
        exposure, offset : array, number or str, optional
            As in `predict`.
        event, earliest : array or str, optional
            As in `BoosterSurvival.fit`.
        segments : str or list of str, optional
            Further columns of `X` to divide the errors by. They need not be features.

        Returns
        -------
        Report
            It has the frame `metrics`, shows itself in a notebook, and `save(path)` writes it as
            one HTML file. Showing and saving need the `report` extra.
        """
        from hornbeam._report.report import Report
        from hornbeam._review.reading import score_rows

        per_row = {"sample_weight": sample_weight, "groups": groups, "time": time}
        per_row |= {"exposure": exposure, "offset": offset, "event": event, "earliest": earliest}
        columns = [segments] if isinstance(segments, str) else list(segments)
        if not all(isinstance(name, str) for name in columns):
            raise TypeError(f"segments must be names of columns of X, not {segments!r}.")
        return Report(score_rows(self, X, y, per_row, columns))

    def _repr_html_inner(self) -> str:
        """What scikit-learn's `_repr_html_` calls."""
        if not self.__sklearn_is_fitted__():
            return str(super()._repr_html_inner())
        from hornbeam._review.account import account_html

        return account_html(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        is_rich = get_config()["display"] == "diagram"
        return {"text/plain": repr(self)} | ({"text/html": self._repr_html_()} if is_rich else {})
