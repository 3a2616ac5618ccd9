"""Another library's settings: their spellings, and the estimator that holds them."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags


def refusal(what: str, advice: str = "Leave it out.") -> ValueError:
    return ValueError(f"hornbeam cannot honour {what}. {advice}")


def check_honoured(
    rest: Mapping[str, Any], harmless: Collection[str], only: Mapping[str, Collection[object]]
) -> None:
    """Refuse each setting that is neither without effect nor at `only` a value that we follow."""
    for name, value in rest.items():
        if name in only and value not in only[name]:
            usual = next(iter(only[name]))
            raise refusal(f"{name}={value!r}", f"Leave it out, which means {usual!r}.")
        if name not in only and name not in harmless:
            raise refusal(f"{name}={value!r}", "Check its spelling, or leave it out.")


def as_number(value: Any) -> Any:
    """Both libraries read a number from text, and a whole one from a float such as 3.0."""
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return value
    return int(value) if isinstance(value, float) and value.is_integer() else value


class KeywordEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that takes any keyword, beside those that it has `_defaults` for."""

    _defaults: ClassVar[Mapping[str, Any]]
    _booster: Any

    def __init__(self, **params: Any) -> None:
        self._others: dict[str, Any] = {}
        self.set_params(**{**self._defaults, **params})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name."""
        return {name: getattr(self, name) for name in self._defaults} | self._others

    def set_params(self, **params: Any) -> Self:
        """Change settings, for the next fit."""
        for name, value in params.items():
            if name in self._defaults:
                setattr(self, name, value)
            else:
                self._others[name] = value
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        params = self.get_params().items()
        changed = (f"{k}={v!r}" for k, v in params if repr(v) != repr(self._defaults.get(k)))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_booster" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
