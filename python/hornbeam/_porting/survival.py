"""Our survival booster with XGBoost's losses, which predict a hazard ratio or a time."""

from hornbeam._base.settings import one_of
from hornbeam._booster.base import _Booster
from hornbeam._booster.survival import BoosterSurvival

OBJECTIVES = ("xgboost_cox", "xgboost_aft")


class PortedSurvival(BoosterSurvival):
    """Like XGBoost's, its model keeps no baseline."""

    _declared = BoosterSurvival._declared | {"objective": one_of(*OBJECTIVES)}
    _start_from = _Booster._start_from
    _finished = _Booster._finished
