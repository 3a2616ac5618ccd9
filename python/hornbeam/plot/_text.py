"""Users' names and numbers as text that is drawn literally, never as markup."""

import math
import textwrap
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# At this resolution, fitting glyphs to pixels hardly changes their width.
_RULER_DPI = 576
# A sum that is below this share of its terms is shown as zero.
ROUNDING = 1e-6


def literal(*texts: str) -> dict[str, Any]:
    """Text properties under which nothing is markup, with installed fonts for unusual glyphs."""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    lacking = frozenset(
        char for char in "".join(texts) if char != "\n" and not usual.get_char_index(ord(char))
    )
    others = _families_with(lacking, len(font_manager.fontManager.ttflist)) if lacking else []
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *others]}


@lru_cache(maxsize=1024)
def _families_with(chars: frozenset[str], n_fonts: int) -> list[str]:
    """`n_fonts` keys the cache, so that a font that the user adds later is found."""
    families = []
    for name, font in _regular_fonts():
        if found := {char for char in chars if font.get_char_index(ord(char))}:
            families.append(name)
            chars -= found
        if not chars:
            break
    return families


def _regular_fonts() -> Iterable[tuple[str, FT2Font]]:
    fonts = font_manager.fontManager.ttflist
    # Matplotlib's Last Resort font has a placeholder for every character.
    for entry in sorted(fonts, key=lambda entry: ("Last Resort" in entry.name, entry.name)):
        if entry.style == "normal" and entry.weight in (400, "normal"):
            try:
                yield entry.name, FT2Font(entry.fname)
            except (OSError, RuntimeError):
                continue  # Matplotlib's list of fonts outlives their files.


class Ruler:
    """Measures text in points, without a figure to draw on."""

    def __init__(self) -> None:
        self._figure = Figure(dpi=_RULER_DPI)
        self._renderer = RendererAgg(1, 1, _RULER_DPI)

    def size(self, text: str, **properties: Any) -> tuple[float, float]:
        """The width and the height."""
        artist = Text(0, 0, text, **literal(text), **properties)
        artist.set_figure(self._figure)
        box = artist.get_window_extent(self._renderer)
        return box.width * 72 / _RULER_DPI, box.height * 72 / _RULER_DPI


def shorten(text: str, most: int) -> str:
    """One line of at most `most` characters. The middle goes: names often differ at an end."""
    text = "".join(char if char.isprintable() else " " for char in text)
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[-tail:]}"


def wrap(text: str, width: int, lines: int = 2) -> str:
    """Break text at spaces and after underscores, and shorten it until it has few enough lines."""
    most = width * lines
    while len(short := shorten(text, most)) > width:
        # A shortened text has no tabs of its own, so they can mark the breaks after underscores.
        marked = short.replace("_", "_\t")
        broken = textwrap.wrap(marked, width + 2, expand_tabs=False, replace_whitespace=False)
        if len(broken) <= lines:
            return "\n".join(broken).replace("\t", "")
        most = len(short) - 2
    return short


def number(value: float, digits: int = 3, *, signed: bool = False) -> str:
    """A number to this many digits, or more where that spares an exponent."""
    sign = "+" if signed and value else ""
    if math.isfinite(value) and 1 <= abs(value) < 1e12:
        digits = max(digits, len(str(round(abs(value)))))
    grouping = "," if abs(value) >= 10_000 else ""
    return f"{value + 0.0:{sign}{grouping}.{digits}g}".replace("-", "−")
