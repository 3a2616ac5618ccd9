"""Every public name says what it is."""

import inspect
from functools import cached_property

import pytest

import hornbeam as hb

MEMBERS = (property, cached_property, classmethod, staticmethod)


def own_doc(value):
    """Not one that is inherited, nor the signature that a dataclass or a named tuple is given."""
    doc = (value.__doc__ or "").strip()
    return "" if doc.startswith(f"{getattr(value, '__name__', '')}(") else doc


def members(kind):
    """The public methods and properties that hornbeam defines, rather than scikit-learn."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("hornbeam")]
    for name in {name for base in ours for name in vars(base) if not name.startswith("_")}:
        member = inspect.getattr_static(kind, name)
        if callable(member) or isinstance(member, MEMBERS) or hasattr(member, "__wrapped__"):
            yield name, member


@pytest.mark.parametrize("name", ["hornbeam", "plot", "stats", "dask", "xgboost", "lightgbm"])
def test_every_public_name_has_a_docstring(name):
    module = hb if name == "hornbeam" else getattr(hb, name)
    public = {each: getattr(module, each) for each in module.__all__ if not each.startswith("_")}
    for each, kind in list(public.items()):
        if inspect.isclass(kind):
            public |= {f"{each}.{member}": value for member, value in members(kind)}
    assert [each for each, value in {name: module, **public}.items() if not own_doc(value)] == []
