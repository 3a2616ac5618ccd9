"""The settings of a fit that held rows cannot judge: they are too few, or outliers swamp them."""

import math
from collections.abc import Mapping
from typing import Any

from hornbeam._tuning.plan import rounds_for
from hornbeam._tuning.shapes import Settings

_RATE, _DISTANCE = 0.1, 10
# A residual halves in this distance.
_HALF_LIFE = 0.7
# Every tree must give each outlier a leaf of its own, however deep that lies.
_ISOLATING = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 64}


def unvalidated(given: Mapping[str, Any], weight: float, outlier_size: float) -> Settings:
    # A row's log-loss Hessian is at most 1/4, so the usual bound of 1 would forbid most splits.
    own: Settings = {"min_child_weight": 0.0, "reg_lambda": weight}
    distance, objective = float(_DISTANCE), given.get("objective")
    if outlier_size > 1:
        # Outliers pull the first score away, and all leaves must bring it back at the same pace.
        own["reg_lambda"] = 0.0
        # Poisson's Hessians are doubled, which halves each step.
        distance += _HALF_LIFE * math.frexp(outlier_size)[1] * (2 if objective == "poisson" else 1)
        if not any(each.keys() & _ISOLATING for each in [given, *given.get("members", [])]):
            own |= _ISOLATING
        if objective == "gamma":
            # From far above, the other rows have next to no Hessian, and their steps no bound.
            own["max_delta_step"] = 1.0
    rate, n_members = given.get("learning_rate", _RATE), len(given.get("members", [])) or 1
    own |= {"learning_rate": rate, "n_estimators": rounds_for(distance, rate) * n_members}
    return own | dict(given)
