"""The look of every plot, and the room that its text needs.

Plots are laid out in inches from the widths given here, since a layout engine would draw each twice
and a browser may take another font.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from lassoflow.core.errors import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, FAINT, BLUE, ORANGE, RED = "#1f2937", "#9ca3af", "#2563eb", "#ea580c", "#dc2626"
MUTED = "#5f6876"
PALETTE = (BLUE, ORANGE, "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#475569")
STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.markersize": 4.5,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}
# In ems, in the widest of those fonts. Other characters take 0.64, or 0.78 as capitals.
_WIDTHS = {
    **dict.fromkeys("ijlI.,:;'|/ ", 0.34),
    **dict.fromkeys("frt()[]-!", 0.42),
    **dict.fromkeys("+−=<>≤≥≠×#&~^wмжшщюф", 0.86),
    **dict.fromkeys("mMW%@…—МЖШЩЮФ", 1.05),
}
# In an SVG's tags: digits past a hundredth of a point, and line breaks with their indents.
_NEEDLESS = re.compile(r"(?<=\.\d\d)\d+|\n\s*")


def styled() -> AbstractContextManager[None]:
    """Draw within this, so that the user's own matplotlib settings neither apply nor change."""
    import matplotlib.style  # commands that draw nothing need only the colours

    return matplotlib.style.context(["default", STYLE])


def width_of(text: str, points: float = STYLE["font.size"]) -> float:
    """About the most inches that the text takes."""

    def ems(char: str) -> float:
        return 1.2 if east_asian_width(char) in "WF" else 0.78 if char.isupper() else 0.64

    return points / 72 * sum(_WIDTHS.get(char) or ems(char) for char in text)


def fitted(text: str, inches: float, points: float) -> str:
    """Users' text for a plot: on one line, and without its middle if it is too long."""
    whole = shown = printable(text)
    kept = min(len(whole), 200)
    while width_of(shown, points) > inches:
        kept -= 1
        shown = f"{whole[: kept - kept // 3]}…{whole[len(whole) - kept // 3 :]}"
    return shown


def spaced(
    ticks: Iterable[float], place: Callable[[float], float], room: Callable[[float], float]
) -> list[float]:
    """Those that leave `room` around the `place` of each. Earlier ticks have the first claim."""
    kept: dict[float, tuple[float, float]] = {}
    for tick in ticks:
        at, size = place(tick), room(tick)
        if all(abs(at - other) >= (size + its) / 2 for other, its in kept.values()):
            kept[tick] = at, size
    return sorted(kept)


def as_svg(figure: "Figure") -> str:
    """An element for a page. Its text stays text, which the browser sets in fonts of its own."""
    text, unstamped = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does")
        figure.savefig(text, format="svg", metadata=unstamped)
    svg = text.getvalue()[text.getvalue().index("<svg") :]
    svg = re.sub("[\ufffe\uffff]", "\ufffd", svg)  # XML allows neither
    return re.sub(r"<[^>]*>(\s+(?=<))?", lambda tag: _NEEDLESS.sub("", tag[0]), svg)
