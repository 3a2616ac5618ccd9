"""Predictions as Polars expressions."""
