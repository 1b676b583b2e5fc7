"""Finding fonts on this machine for letters that Matplotlib's own font lacks, such as Chinese ones."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties, findfont, findSystemFonts, fontManager, get_font
from matplotlib.text import Text

NO_CHARACTER = 0xFFFF  # a font that has even this is one of boxes, which stand in for every letter
REGULAR_WEIGHT = 400


@cache
def _letters_in(path: str) -> frozenset[int]:
    """Return the code points that a font file has."""
    try:
        letters = frozenset(get_font(path).get_charmap())
    except (OSError, RuntimeError):  # The file is damaged, or has been removed since Matplotlib listed it.
        return frozenset()
    return frozenset() if NO_CHARACTER in letters else letters


def _rank(font: FontEntry) -> tuple[object, ...]:
    """Put first the plain fonts without serifs, which match the rest of a figure."""
    return (
        font.style != "normal",
        font.weight != REGULAR_WEIGHT,
        "Sans" not in font.name,
        "Mono" in font.name,
        font.name,
    )


@cache
def _families() -> dict[str, frozenset[int]]:
    """Return the letters of each family of fonts on this machine, with the most suitable first."""
    known = {font.fname for font in fontManager.ttflist}
    for path in sorted(set(findSystemFonts()) - known):  # Matplotlib's list dates from its first use.
        with suppress(OSError, RuntimeError):
            fontManager.addfont(path)
    files: dict[str, str] = {}
    for font in sorted(fontManager.ttflist, key=_rank):
        files.setdefault(font.name, font.fname)
    return {family: _letters_in(path) for family, path in files.items()}


def _families_with(missing: set[int]) -> list[str]:
    """Return few families that between them have as many of these letters as the machine can show."""
    chosen = []
    while missing:
        families = _families()
        best = max(families, key=lambda family: len(missing & families[family]))
        if missing.isdisjoint(families[best]):
            break
        chosen.append(best)
        missing = missing - families[best]
    return chosen


def add_fonts(texts: Iterable[Text]) -> None:
    """Give each text the further fonts that its letters need."""
    for text in texts:
        if text.get_text().isascii():
            continue
        families = text.get_fontfamily()
        letters = {ord(letter) for letter in text.get_text() if letter.isprintable()}
        missing = letters - _letters_in(findfont(FontProperties(family=families)))
        text.set_fontfamily([*families, *_families_with(missing)])


def has_added_fonts(figure: Figure) -> bool:
    return any(len(text.get_fontfamily()) > len(rcParams["font.family"]) for text in figure.findobj(Text))
