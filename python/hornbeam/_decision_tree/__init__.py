"""One pruned tree."""
