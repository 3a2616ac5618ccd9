"""Folds and holdouts that keep groups, time order and copies of a row intact."""
