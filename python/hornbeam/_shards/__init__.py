"""Rows that come in batches, on their way to one table or to binned shards."""
