"""Pictures of fitted models, drawn with Matplotlib.

Each function takes the model first, draws on `ax` or on a new figure of a fitting size, and
returns the axes. None shows the figure or changes Matplotlib's settings.

Examples
--------
>>> import hornbeam as hb
>>> model = hb.DecisionTreeClassifier().fit([[0], [1]] * 20, ["no", "yes"] * 20)
>>> hb.plot.tree(model).figure.savefig("tree.png")
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "hornbeam.plot needs Matplotlib. Install it with: pip install 'hornbeam[plot]'"
    ) from error

from hornbeam.plot._coefficients import coefficient_path
from hornbeam.plot._curves import learning_curve, pruning
from hornbeam.plot._dependence import partial_dependence
from hornbeam.plot._effect import main_effect
from hornbeam.plot._forecast import forecast
from hornbeam.plot._importance import importance
from hornbeam.plot._partition import partition
from hornbeam.plot._residuals import interval_coverage, residuals
from hornbeam.plot._scores import calibration, lift, ndcg, precision_recall, roc
from hornbeam.plot._shap import shap_summary, shap_waterfall
from hornbeam.plot._survival import survival
from hornbeam.plot._tree import tree

__all__ = [
    "calibration",
    "coefficient_path",
    "forecast",
    "importance",
    "interval_coverage",
    "learning_curve",
    "lift",
    "main_effect",
    "ndcg",
    "partial_dependence",
    "partition",
    "precision_recall",
    "pruning",
    "residuals",
    "roc",
    "shap_summary",
    "shap_waterfall",
    "survival",
    "tree",
]
