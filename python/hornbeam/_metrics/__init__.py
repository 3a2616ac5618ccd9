"""The built-in metrics, and users' own."""
