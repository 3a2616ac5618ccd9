"""The report of a fitted estimator: its frames, and the page that shows them."""
