"""Documentation that several estimators share."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

_Method = TypeVar("_Method", bound=Callable[..., object])


def documented_as(source: Callable[..., object]) -> Callable[[_Method], _Method]:
    """Complete a method's docstring from `source`'s, less the parameters that it does not take."""

    def complete(method: _Method) -> _Method:
        own, shared = _sections(method), _sections(source)
        if not shared[""]:  # `python -OO` drops docstrings.
            return method
        # The opening paragraphs are replaced one by one, so that notes after the summary stay.
        opening = own[""].split("\n\n")
        own[""] = "\n\n".join(opening + shared[""].split("\n\n")[len(opening) :])
        if "Parameters" in shared:
            title, rule, *entries = re.split(r"\n(?=\S)", shared["Parameters"])
            taken = inspect.signature(method).parameters
            kept = [entry for entry in entries if re.split(r"\W", entry)[0] in taken]
            shared["Parameters"] = "\n".join([title, rule, *kept])
        method.__doc__ = "\n\n".join((shared | own).values())
        return method

    return complete


def _sections(function: Callable[..., object]) -> dict[str, str]:
    """The parts of a docstring by their titles. The opening has none."""
    opening, *rest = re.split(r"\n\n(?=\w+\n-+\n)", inspect.cleandoc(function.__doc__ or ""))
    return {"": opening} | {section.partition("\n")[0]: section for section in rest}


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
