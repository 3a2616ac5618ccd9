"""The statistics that go with trees and linear models: odds, tests, distributions and impurity."""

from hornbeam.stats._distributions import FittedDistribution, fit_distribution
from hornbeam.stats._impurity import impurity, information_gain
from hornbeam.stats._means import Anova, TTest, anova, t_test
from hornbeam.stats._odds import OddsRatio, logit, odds, odds_ratio

__all__ = [
    "Anova",
    "FittedDistribution",
    "OddsRatio",
    "TTest",
    "anova",
    "fit_distribution",
    "impurity",
    "information_gain",
    "logit",
    "odds",
    "odds_ratio",
    "t_test",
]
