"""Correct two things that the API pages would otherwise say of the settings' defaults."""

import re
from typing import Any

import griffe

CHOICES = re.compile(r"^(\S.* : )\{(.*)\}", re.MULTILINE)


class Defaults(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        # Griffe takes the first of the choices in braces for the default.
        if obj.docstring:
            obj.docstring.value = CHOICES.sub(r"\1one of \2", obj.docstring.value)
        # A default is a class attribute, which would show the docstring of `int` or `str`.
        # Those in `stats` are the fields of its results.
        if "class-attribute" in obj.labels and not obj.path.startswith("hornbeam.stats"):
            obj.docstring = None
