"""Second-order gradient boosting (Chen and Guestrin, 2016), under XGBoost's setting names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from hornbeam._booster import settings
from hornbeam._booster.base import _Booster
from hornbeam._booster.parameters import with_shared_doc
from hornbeam._booster.trainer import Run
from hornbeam._estimator.docs import documented_as
from hornbeam._estimator.intervals import IntervalRegressor
from hornbeam._estimator.staged import StagedClassifier
from hornbeam._input.class_weight import ClassWeight
from hornbeam._model.intervals import Floats
from hornbeam._model.model import Model


@dataclass(kw_only=True, eq=False, repr=False)
class BoosterRegressor(_Booster, IntervalRegressor):
    __doc__ = with_shared_doc(
        """Boosted trees that predict a number.

    >>> import hornbeam as hb
    >>> X, y = [[10], [20], [25], [35]], [-10, 7, 8, -7]
    >>> model = hb.BoosterRegressor(n_estimators=1, max_depth=2, reg_lambda=0, base_score=0.5)
    >>> model.fit(X, y).predict(X).round(2).tolist()
    [-2.65, 2.6, 2.6, -1.75]
    """,
        """
        "squared_error" by default; "absolute_error", "huber", "quantile", "poisson", "gamma",
        "tweedie" or, for shares from 0 to 1, "logistic".
    quantile_alpha, huber_slope, tweedie_variance_power : float, optional
        Each belongs to one objective. `quantile_alpha` may list several levels.
    intervals : bool, optional
        Whether to calibrate `predict_interval` and `predict_quantiles`, by further fits that each
        hold out some rows. It sets `coverage_`, and does not change `predict`.""",
    )

    _declared = settings.REGRESSOR

    quantile_alpha: float | Sequence[float] | None = None
    huber_slope: float | None = None
    tweedie_variance_power: float | None = None
    intervals: bool | None = None

    @documented_as(Model.predict_quantiles)
    def predict_quantiles(
        self, X: object, q: ArrayLike, *, exposure: object = None, offset: object = None
    ) -> Floats:
        """Predict quantiles of the target, after a fit with `intervals=True`. They never cross."""
        options = {"exposure": exposure, "offset": offset, **self._run_options}
        return self._model.predict_quantiles(X, q, **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class BoosterClassifier(_Booster, StagedClassifier):
    __doc__ = with_shared_doc(
        """Boosted trees that predict one of two or more classes, or any number of labels.

    Several columns of 0 and 1 in `y` are labels. `classes_` then holds their names or positions,
    every prediction has a column for each, and `score` is the share of rows with all of them right.

    >>> import hornbeam as hb
    >>> import polars as pl
    >>> days = pl.DataFrame({"sky": ["sun", "rain", None, "sun"], "go": ["yes", "no", "no", "yes"]})
    >>> model = hb.BoosterClassifier().fit(days, "go")
    >>> model.predict(pl.DataFrame({"sky": ["rain", "sun"]})).tolist()
    ['no', 'yes']
    """,
        """
        "log_loss" by default.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's training rows.
    scale_pos_weight : float, optional
        Does the same for the second of two classes.""",
    )

    _declared = settings.CLASSIFIER

    class_weight: ClassWeight = None
    scale_pos_weight: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _refit_settings(self, run: Run, seed: int) -> dict[str, Any]:
        return super()._refit_settings(run, seed) | {"class_weight": self.class_weight}
