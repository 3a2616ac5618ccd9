"""How a fitted estimator does on rows that it has not seen, as numbers and words."""
