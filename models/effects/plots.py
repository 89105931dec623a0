"""Draws a model's account: a panel for each column. The report and notebooks show the same ones."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lassoflow.core.errors import InputError, listed, printable
from lassoflow.models.effects.account import Bar, ColumnEffect, Level
from lassoflow.models.effects.phrases import amount
from lassoflow.models.effects.style import (
    BLUE,
    FAINT,
    MUTED,
    ORANGE,
    PALETTE,
    fitted,
    spaced,
    styled,
    width_of,
)
from lassoflow.models.model import Model

MOST_PANELS, PANELS_A_ROW = 12, 3
MOST_LEVELS, MOST_CLASSES, MOST_CODES = 10, 6, 3
WIDTH, HEIGHT, POINTS = 3.5, 2.7, 8.5  # of a panel in inches, and of its small text
_DIRECTIONS = {"increasing": "monotone: never falls", "decreasing": "monotone: never rises"}
_MARGIN, _LINE, _BARS = 0.12, 0.17, "#d5d9df"
_SMALL: dict[str, Any] = {"fontsize": POINTS, "parse_math": False}


class Effects(Figure):
    """A figure that a notebook shows once, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def plot_effects(model: Model, columns: str | Sequence[str] | None = None) -> Figure:
    """A panel for each of the named columns, or else for the most important ones."""
    shown = main_columns(model) if columns is None else _named(model, columns)
    across = int(np.clip(len(shown), 1, PANELS_A_ROW))
    width, down = across * WIDTH, -(-len(shown) // across)
    about = about_panels(model, shown) if shown else "No column has one by itself."
    heading = textwrap.wrap(printable(f"Effects on the {model.account.unit}. {about}"), 50 * across)
    with styled():
        figure = Effects((width, down * HEIGHT + 0.1 + _LINE * len(heading)))
        _write(figure, _MARGIN, down * HEIGHT + 0.05, "\n".join(heading), color=MUTED)
        for at, column in enumerate(shown):
            corner = at % across * WIDTH, (down - 1 - at // across) * HEIGHT
            _Panel(figure, *corner, model, column).draw()
    return figure


def main_columns(model: Model) -> list[ColumnEffect]:
    return [column for column in model.account.columns if _has_effect(column)][:MOST_PANELS]


def _is_shared(column: ColumnEffect) -> bool:
    """Whether the account has its effect with its shares of joint terms and trees."""
    parts: list[Level | Bar] = [*column.levels, *column.histogram]
    return column.kind != "terms" and any(part.overall for part in parts)


def _has_effect(column: ColumnEffect) -> bool:
    own = (level.effect + (level.effect_at_high or ()) for level in column.levels)
    return _is_shared(column) or any(map(any, own))


def about_panels(model: Model, columns: Sequence[ColumnEffect]) -> str:
    """How to read these columns' panels."""
    account, shared = model.account, [column.name for column in columns if _is_shared(column)]
    others = "rules, crosses and trees" if model.trees else "rules and crosses"
    sentences = {
        f"Colours show a column's mean effect on the training rows, with its share of {others}.": (
            shared
        ),
        "Thin grey lines show its own features alone.": shared and not account.outputs,
        "A monotone column's mean may waver, as rows differ in others too.": (
            model.origin.constraints.monotone.keys() & shared
        ),
        f"Each plot has the {MOST_CLASSES} classes that it moves most.": (
            account.outputs[MOST_CLASSES:]
        ),
        "Grey bars and percentages are shares of the training rows.": account.seen,
        "Zero is the effect of a row without features.": not account.seen,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def plot_column(model: Model, column: ColumnEffect) -> Figure:
    """One panel by itself. Call it within `styled`."""
    _Panel(figure := Figure((WIDTH, HEIGHT)), 0, 0, model, column).draw()
    return figure


def _named(model: Model, names: str | Sequence[str]) -> list[ColumnEffect]:
    """A date's name stands for all its parts."""
    columns, shown = model.account.columns, []
    for name in [names] if isinstance(names, str) else map(str, names):
        if not (found := [column for column in columns if name in (column.name, column.column)]):
            used = listed([*dict.fromkeys(column.column for column in columns)]) or "none"
            raise InputError(f"the model does not use a column {name!r}; it uses {used}")
        shown += found
    return shown


def trace(column: ColumnEffect, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a number's effect between the outer edges: numbers, and (corners, scores)."""
    numbers, effects = [], []
    for level in (level for level in column.levels if level.kind == "range"):
        low = edges[0] if level.low is None else max(level.low, edges[0])
        high = edges[-1] if level.high is None else min(level.high, edges[-1])
        if low < high:
            corners = np.array([low, *edges[(low < edges) & (edges < high)], high])
            first, last = np.array([level.effect, level.effect_at_high or level.effect])
            ends = [
                low if level.low is None else level.low,
                high if level.high is None else level.high,
            ]
            numbers.append(corners)
            effects.append(first + np.outer(np.interp(corners, ends, [0, 1]), last - first))
    return np.concatenate(numbers), np.concatenate(effects)


def edges_of(column: ColumnEffect) -> np.ndarray:
    """Those of the histogram's bars. A model that has none gives the ends of its ranges."""
    if bars := column.histogram:
        return np.array([*(bar.low for bar in bars), bars[-1].high])
    cuts = [level.low for level in column.levels if level.low is not None] or [0.0]
    if column.extrapolates:
        return np.array(cuts)
    beyond = (cuts[-1] - cuts[0]) / len(cuts) or abs(cuts[0]) or 1
    return np.array([cuts[0] - beyond, *cuts, cuts[-1] + beyond])


class _Panel:
    """One column, in the rectangle that has this lower left corner in inches.

    If the column has shares of joint terms or trees, the colours show its `overall` effect, and its
    own stands behind in grey.
    """

    def __init__(
        self, figure: Figure, left: float, bottom: float, model: Model, column: ColumnEffect
    ) -> None:
        self._figure, self._left, self._bottom = figure, left, bottom
        self._column, self._account = column, model.account
        self._x, self._top, self._is_shared = WIDTH, HEIGHT - 0.05, _is_shared(column)
        self._levels = [level for level in column.levels if not level.seen or level.seen.rows]
        self._write(fitted(column.name, WIDTH - 2 * _MARGIN, 12.5), fontsize=11, weight="bold")
        self._x = WIDTH
        if column.importance is not None:
            self._write(f"importance {amount(model.account, column.importance, '')}", color=MUTED)
        if direction := model.origin.constraints.monotone.get(column.name):
            self._write(_DIRECTIONS[direction], weight="bold")

    def draw(self) -> None:
        if not _has_effect(self._column):
            self._write("It acts only with other columns.", color=MUTED)
        elif self._column.kind == "number":
            self._draw_number()
        else:
            self._draw_levels()

    def _effects(self, parts: Sequence[Level | Bar]) -> np.ndarray:
        """(parts, scores): what the colours show, or NaN where too few rows tell."""
        unknown = [np.nan] * len(self._account.base)
        shown = (p.overall if self._is_shared or isinstance(p, Bar) else p.effect for p in parts)
        return np.array([effect or unknown for effect in shown]).reshape(-1, len(unknown))

    def _draw_number(self) -> None:
        """Every bar is as wide as any other, so bars that grow give a logarithmic axis."""
        column, edges, is_single = self._column, edges_of(self._column), not self._account.outputs
        # A bar from 3 up to 4 holds only the whole number 3, which belongs in its middle.
        shift = 0 if column.decimals is None else 10.0**-column.decimals / 2
        numbers, own = trace(column, edges - shift)
        codes = [level for level in self._levels if level.kind != "range"]
        codes = sorted(codes, key=lambda level: -_share(level))[:MOST_CODES]
        of_bars, of_codes = self._effects(column.histogram), self._effects(codes)
        own_codes = np.array([code.effect for code in codes]).reshape(of_codes.shape)
        every = [of_bars, of_codes] + [own, own_codes] * (is_single or not self._is_shared)
        if column.histogram and not _are_even(edges):
            self._write("log axis", color=MUTED)
        heights = self._heights(np.array([*map(_share, column.histogram), *map(_share, codes)]))
        colours = self._colours(np.vstack(every))
        ticks, low, high = self._scale(np.vstack(every)[:, [*colours]])
        floor = low - 0.36 * (high - low) * bool(heights.any())

        left = 0.1 + _MARGIN + max(width_of(short(tick), POINTS) for tick in ticks)
        axes, room = self._axes(left, 0.2), WIDTH - left - 0.2  # its x is in inches
        names = [fitted(code.name.strip("()"), 0.62, POINTS) for code in codes]
        slots = np.array([max(0.06 + width_of(name, POINTS), 0.3) for name in names])
        sides = np.linspace(0, room - slots.sum() - 0.12 * bool(codes), len(edges))
        beside = room - slots[::-1].cumsum()[::-1] + slots / 2

        def place(number: Any) -> Any:
            return np.interp(number + shift, edges, sides)

        tops = floor + 0.3 * (high - low) * heights
        if column.histogram:
            axes.stairs(tops[: len(sides) - 1], sides, baseline=floor, fill=True, color=_BARS)
        if codes:
            axes.vlines(beside, floor, tops[-len(codes) :], color=_BARS, lw=9)
            axes.axvline(sides[-1] + 0.06, color=FAINT, lw=0.8, ls=":")
        axes.axhline(0, color=FAINT, lw=0.8)
        line = place(numbers), own
        if self._is_shared:
            if is_single:
                axes.plot(*line, color=FAINT, lw=0.9)
                axes.plot(beside, own_codes[:, 0], "_", color=FAINT, ms=9)
            is_known = ~np.isnan(of_bars[:, 0])
            line = (sides[: len(of_bars)] + sides[1] / 2)[is_known], of_bars[is_known]
        _draw_lines(axes, *line, colours, "o" if self._is_shared else "")
        for score, colour in colours.items() if codes else ():
            axes.plot(beside, of_codes[:, score], "o", color=colour)
        is_open = not (column.histogram or column.extrapolates)  # its outer edges are made up
        marked = edges[1:-1] if is_open else edges[:-1] if shift else edges
        numbered = _ticks(marked, place, -left, sides[-1] + 0.16 if codes else room + 0.2)
        axes.set_xticks([*map(place, numbered), *beside], [*map(short, numbered), *names], **_SMALL)
        axes.set_yticks(ticks, map(short, ticks), **_SMALL)
        axes.set(xlim=(0, room), ylim=(floor, high))
        axes.xaxis.set_tick_params(length=2.5, color=FAINT, gridOn=False)

    def _heights(self, shares: np.ndarray) -> np.ndarray:
        """The bars', up to 1. One that would flatten all others is cut short, with a note."""
        second, first = np.sort([0, 0, *shares])[-2:]
        if first <= 4 * second or not second:
            return shares / (first or 1)
        self._write(f"tallest bar: {_percent(first)} of rows", color=MUTED)
        return np.minimum(shares / (1.6 * second), 1)

    def _draw_levels(self) -> None:
        """A bar for each of the most telling levels or, with many classes, a dot for each class."""
        levels = [level for level in self._levels if level.overall or not self._is_shared]
        most = MOST_LEVELS - 2 * bool(self._account.outputs)  # the classes' names need room
        levels, count = levels[:most], len(self._levels) + self._column.unlisted
        if len(levels) < count:
            self._write(f"the {len(levels)} most telling of {count:,}", color=MUTED)
        colours = self._colours(self._effects(levels))
        levels.sort(key=lambda level: -self._effects([level])[0, next(iter(colours))])
        effects, places = self._effects(levels)[:, [*colours]], range(len(levels))
        own = [level.effect[0] for level in levels if self._is_shared and len(level.effect) == 1]
        names = [fitted(level.name, 1.55, POINTS) for level in levels]
        left = 0.1 + _MARGIN + max(width_of(name, POINTS) for name in names)
        right = 0.58 if levels[0].seen else 0.25
        axes, (ticks, low, high) = self._axes(left, right), self._scale(np.append(effects, own))
        if self._account.outputs:
            for effect, colour in zip(effects.T, colours.values(), strict=True):
                axes.plot(effect, places, "o", color=colour, alpha=0.85)
        else:
            signs = [BLUE if effect > 0 else ORANGE for effect in effects[:, 0]]
            axes.hlines(places, 0, effects[:, 0], signs, lw=7)
            axes.plot(own, places[: len(own)], "|", color=MUTED, ms=9, mew=0.9)
        axes.axvline(0, color=FAINT, lw=0.8)
        inches = WIDTH - left - right
        ticks = spaced(sorted(ticks, key=abs), lambda tick: tick * inches / (high - low), _room)
        axes.set_xticks(ticks, map(short, ticks), **_SMALL)
        axes.set_yticks(places, names, **_SMALL)
        axes.set(xlim=(low, high), ylim=(len(levels) - 0.5, -0.5))
        axes.spines["left"].set_visible(False)
        axes.yaxis.grid(bool(self._account.outputs))
        look: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center_baseline"}
        for at, level in enumerate(levels if levels[0].seen else ()):
            end = 1 + (right - _MARGIN) / inches
            axes.text(end, at, _percent(_share(level)), color=MUTED, ha="right", **_SMALL, **look)

    def _colours(self, effects: np.ndarray) -> dict[int, str]:
        """By the position of each score to draw. It names the classes, those moved most if many."""
        if not (classes := self._account.outputs):
            return {0: BLUE}
        moved = np.argsort(-np.nansum(np.abs(effects), axis=0), kind="stable")
        scores, self._x = sorted(moved[:MOST_CLASSES].tolist()), WIDTH
        # A class keeps its colour from panel to panel, if there are colours enough.
        has_own = len(classes) <= len(PALETTE)
        colours = {score: PALETTE[score if has_own else at] for at, score in enumerate(scores)}
        for score, colour in colours.items():
            self._write(f"● {fitted(classes[score], 1.3, POINTS)}", color=colour)
        return colours

    def _scale(self, effects: np.ndarray) -> tuple[list[float], float, float]:
        """Ticks and limits. These reach so far that a column of little importance looks flat."""
        least = (self._account.columns[0].importance or 0) / 2
        low, high = np.nanmin([*effects.flat, -least]), np.nanmax([*effects.flat, least])
        spare = 0.06 * (high - low) or 1
        low, high = low - spare, high + spare
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
        return [0.0 if abs(t) < 1e-6 * spare else t for t in ticks if low <= t <= high], low, high

    def _axes(self, left: float, right: float) -> Axes:
        box = self._left + left, self._bottom + 0.36, WIDTH - left - right, self._top - 0.46
        return self._figure.add_axes(tuple(box / np.tile(self._figure.get_size_inches(), 2)))

    def _write(self, text: str, **look: Any) -> None:
        """Above the plot: after the last text, or else on a new line."""
        width = width_of(text, POINTS) * (1.1 if "weight" in look else 1)
        if self._x + width > WIDTH - _MARGIN:
            self._x, self._top = _MARGIN, self._top - _LINE
        _write(self._figure, self._left + self._x, self._bottom + self._top, text, **look)
        self._x += width + 0.1


def _draw_lines(
    axes: Axes, places: np.ndarray, effects: np.ndarray, colours: dict[int, str], marker: str
) -> None:
    """A single line is shaded by its sign."""
    for score, colour in colours.items():
        axes.plot(places, effects[:, score], color=colour, lw=1.6, marker=marker, ms=2.5)
    if effects.shape[1] == 1 and len(effect := effects[:, 0]):
        look: dict[str, Any] = {"alpha": 0.13, "lw": 0, "interpolate": True}
        for colour, where in (BLUE, effect >= 0), (ORANGE, effect <= 0):
            axes.fill_between(places, effect, where=where.tolist(), color=colour, **look)


def _write(figure: Figure, x: float, y: float, text: str, **look: Any) -> None:
    width, height = figure.get_size_inches()
    figure.text(x / width, y / height, text, **_SMALL | look)


def _ticks(edges: np.ndarray, place: Any, start: float, end: float) -> list[float]:
    """The roundest of the edges that there is room for, with text from `start` to `end`."""

    def roundness(edge: float) -> tuple[int, int]:
        digits = f"{abs(edge):.11e}".partition("e")[0].replace(".", "").rstrip("0")
        return len(digits), "15".find(digits[-1:]) % 3

    if len(edges) > 7 and _are_even(edges):
        even = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(edges[0], edges[-1])
        is_near = np.abs(edges[:, None] - even).min(axis=1) < (edges[1] - edges[0]) / 9
        edges = edges[is_near] if is_near.sum() > 2 else edges
    inside = [e for e in edges.tolist() if start < place(e) - _room(e) / 2 < end - _room(e)]
    return spaced(sorted(inside, key=roundness), place, _room)


def _are_even(edges: np.ndarray) -> bool:
    return np.allclose(np.diff(edges), edges[1] - edges[0], rtol=0.01, atol=0)


def _room(tick: float) -> float:
    return 0.08 + width_of(short(tick), POINTS)


def short(number: float) -> str:
    """A tick's text, such as 0.25, 1990, 15k or 2M."""
    for size, least, suffix in (1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e3, 1e4, "k"):
        if least <= abs(number) < 1000 * size:
            return short(number / size) + suffix
    return "−" * int(number < 0) + f"{abs(number):.10g}"


def _share(part: Level | Bar) -> float:
    return part.seen.share if part.seen else 0.0


def _percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"
