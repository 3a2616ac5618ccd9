"""The booster that tunes itself: quick trials choose settings, and one plain fit uses them."""

from hornbeam._booster.tuning.search import tune

__all__ = ["tune"]
