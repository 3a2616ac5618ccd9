"""The documentation of the parameters that every tree estimator has."""


def common_parameters(seeds: str) -> str:
    """Entries for a class docstring. `seeds` says what `random_state` does."""
    return f"""features, ignore : list of str or int, optional
        The columns to use, or to leave out.
    categorical_features : list of str or int, optional
        Columns to treat as categories, though they hold integers or text that reads as numbers.
    n_jobs : int, optional
        The number of threads; by default, all that the process may use. It never changes the model.
    random_state : int, RandomState or None, default=0
        {seeds}
    verbose : bool, optional
        Whether to draw a progress bar. By default one appears after two seconds, on a terminal
        or in a notebook."""
