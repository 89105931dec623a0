"""The plots of the report and the other pages as SVG, but for those of a model's effects."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from lassoflow.core.errors import counted
from lassoflow.models.effects.style import (
    BLUE,
    FAINT,
    INK,
    ORANGE,
    PALETTE,
    RED,
    as_svg,
    spaced,
    width_of,
)
from lassoflow.solvers.outcome import Outcome
from lassoflow.tracking.report.groups import stretched
from lassoflow.training.curve import Curve

# The ticks of a rate, the roundest first.
_RATES = [0, 1, 0.5, 0.1, 0.9, 0.01, 0.99, 0.25, 0.75, 0.05, 0.95, 0.001, 0.999, 0.02, 0.98]
_RATES += [0.005, 0.995, 0.002, 0.998, 1e-4, 5e-4, 1e-5, *(k / 100 for k in range(5, 100, 5))]


class Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class WeightPaths(NamedTuple):
    """`values[:, i]` follows the weight in row `rows[i]` of feature `columns[i]` over `places`."""

    along: str
    places: np.ndarray
    chosen: float
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def trade_off(curve: Curve, metric: str, title: str, max_nnz: int | None) -> str:
    points, chosen = curve.points, curve.points.index(curve.chosen)
    axes = _axes(5.2, 3.4, "features used", f"validation {title}")
    x = np.array([point.nnz for point in points])
    y = np.array([point.figures[metric] for point in points])
    unsolved = np.array([point.outcome == Outcome.STOPPED_EARLY for point in points])
    over = np.array([bool(point.over_budget) for point in points])
    # Overfitted models of the plain path would flatten the curve.
    low, high = y.min() - 0.1 * np.ptp(y), y.max() + 0.1 * np.ptp(y)
    solved = [point for point in curve.plain if point.outcome != Outcome.STOPPED_EARLY]
    axes.plot(x[~unsolved], y[~unsolved], "o-", color=BLUE, label="best found" if solved else None)
    if plain := [point for point in solved if low <= point.figures[metric] <= high]:
        figures = [point.figures[metric] for point in plain]
        look: dict[str, Any] = {"color": FAINT, "zorder": 1.5, "label": f"plain {plain[0].method}"}
        axes.plot([point.nnz for point in plain], figures, "o--", **look)
    # A hopeless C far off the curve would flatten it.
    shown = unsolved & (np.abs(y - y[chosen]) <= 2 * np.ptp(y[~unsolved]))
    if shown.any():
        axes.plot(x[shown], y[shown], "o", color=FAINT, mfc="white", label="stopped early")
    if over.any():
        axes.plot(x[over], y[over], "x", color=RED, markersize=8, label="over budget")
    if max_nnz is not None:
        axes.axvline(
            max_nnz, color=RED, ls="--", lw=1, label=f"budget: {counted(max_nnz, 'feature')}"
        )
    ring: dict[str, Any] = {"color": ORANGE, "mfc": "none", "markersize": 12, "mew": 2}
    axes.plot(x[chosen], y[chosen], "o", **ring, label="chosen")
    counts = np.append(x[shown | ~unsolved], [] if max_nnz is None else max_nnz)
    counts = np.append(counts, [point.nnz for point in plain])
    if counts.max() < 30 * max(counts.min(), 1):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    elif counts.min():
        _log_scale(axes, counts)
    else:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set_xlim(-0.5, 1.5 * counts.max())
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.margins(y=0.08)
    return _svg(axes)


def paths(weights: WeightPaths) -> str:
    """The first weights take the palette's colours, in order."""
    axes = _axes(6.4, 3.6, weights.along, "weight")
    _log_scale(axes, weights.places)
    axes.plot(weights.places, weights.values[:, len(PALETTE) :], color="#d5d9df", lw=0.7)
    for values, colour in zip(weights.values.T, PALETTE, strict=False):
        axes.plot(weights.places, values, "o-", color=colour, markersize=2.5)
    axes.axvline(weights.chosen, color=INK, ls=":", lw=1.2, label="chosen")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    return _svg(axes)


def comparison(lines: Mapping[str, Line], x_label: str, y_label: str, *, diagonal: bool) -> str:
    """The second line is dashed, so that the first shows through where they agree."""
    axes = _axes(5.2, 3.5, x_label, y_label)
    if diagonal:
        axes.plot([0, 1], [0, 1], color=FAINT, lw=0.8)
    looks = [(BLUE, "-", 2.6), (ORANGE, (0, (3, 3)), 1.5)]
    for (name, line), (colour, dash, width) in zip(lines.items(), looks, strict=False):
        axes.plot(*line, ls=dash, lw=width, color=colour, label=name)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return _svg(axes)


def by_rank(predicted: np.ndarray, observed: np.ndarray, ends: np.ndarray, part: str) -> str:
    """Means of groups of rows, from the lowest predictions up, with their intervals' `ends`."""
    axes = _axes(5.2, 3.5, f"{part}, from the lowest predictions up", "mean")
    places = range(1, len(observed) + 1)
    axes.vlines(places, ends[0], ends[1], color=BLUE, lw=5, alpha=0.3)
    axes.plot(places, predicted, "D-", color=ORANGE, lw=1.2, label="predicted")
    axes.plot(places, observed, "o", color=BLUE, label="observed")
    axes.set_xticks(places)
    return _svg(axes)


def calibration(predicted: np.ndarray, observed: np.ndarray, ends: np.ndarray) -> str:
    """Rates of groups of rows, on `stretched` axes that end where the rates do."""
    axes = _axes(4.2, 3.9, "predicted", "observed")
    every = stretched(np.concatenate([predicted, observed, *ends]))
    low, high = np.nanmin(every), np.nanmax(every)
    span = max(high - low, 0.01)
    limits = low - 0.04 * span, high + 0.04 * span
    axes.plot(limits, limits, color=FAINT, lw=0.8)
    axes.vlines(stretched(predicted), *stretched(ends), color=BLUE, lw=5, alpha=0.3)
    axes.plot(stretched(predicted), stretched(observed), "o", color=BLUE)
    rates = [rate for rate in _RATES if limits[0] <= stretched(rate) <= limits[1]]
    if len(rates) < 3:  # the rates lie close together
        rates = [*np.round(MaxNLocator(5).tick_values(*np.sin([low, high]) ** 2), 9)[1:-1]]
    ticks = spaced(
        rates,
        lambda rate: 2.8 * stretched(rate) / span,
        lambda rate: 0.06 + width_of(f"{100 * rate:g}%"),
    )
    for axis in axes.xaxis, axes.yaxis:
        axis.set_ticks(stretched(ticks), [f"{100 * rate:g}%" for rate in ticks])
    axes.set(xlim=limits, ylim=limits)
    axes.tick_params(pad=6)  # or the two first ticks would meet in the corner
    return _svg(axes)


def convergence(history: np.ndarray) -> str:
    axes = _axes(5.2, 2.8, "step of the search", "objective")
    axes.plot(history, "o-" if len(history) < 50 else "-", color=BLUE, markersize=3)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return _svg(axes)


def by_version(
    lines: Mapping[str, Sequence[float | None]], title: str, names: Sequence[str], held: list[int]
) -> str:
    """A plot over the versions, which are evenly spaced since several may share a date."""
    axes = _axes(5.2, 2.9, "", title)
    for place in held:
        axes.axvline(place, color=RED, lw=1, alpha=0.6)
    for (name, values), colour in zip(lines.items(), PALETTE, strict=False):
        axes.plot(np.array(values, float), "o-", color=colour, lw=1.2, ms=2.5, label=name)
    if all(isinstance(value, int | None) for values in lines.values() for value in values):
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ticks = np.unique(np.linspace(0, len(names) - 1, 4).round().astype(int))
    axes.set_xticks(ticks, [names[place] for place in ticks], parse_math=False)
    axes.set_xlim(-0.09 * len(names), 1.09 * len(names) - 1)
    return _svg(axes)


def _axes(width: float, height: float, x_label: str, y_label: str) -> Axes:
    axes = Figure((width, height)).add_axes((0.15, 0.15, 0.8, 0.75))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def _log_scale(axes: Axes, values: np.ndarray) -> None:
    axes.set_xscale("log")
    if values.max() < 300 * values.min():  # powers of ten alone would give a tick or two
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _lay_out(axes: Axes, width: float, height: float) -> None:
    """Make room for the ticks' text, and put any legend above all that is plotted."""
    if not 1e-3 <= (largest := max(map(abs, axes.get_ylim()))) < 1e4:
        # A common factor would stand where the legend does. Rounding can leave 0 slightly off.
        axes.yaxis.set_major_formatter(lambda y, _: f"{y * (abs(y) > 1e-9 * largest):z,.9g}")
    ticks = axes.yaxis.get_major_formatter().format_ticks([*axes.get_yticks()])
    left, right, bottom, top = 0.4 + max(*map(width_of, ticks), 0.36), 0.22, 0.52, 0.2
    if labels := axes.get_legend_handles_labels()[1]:
        entry = 0.5 + max(width_of(label, 9) for label in labels)
        columns = max(1, int((width - left) / entry))
        top += 0.19 * math.ceil(len(labels) / columns)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=columns)
    size = 1 - (left + right) / width, 1 - (bottom + top) / height
    axes.set_position((left / width, bottom / height, *size))


def _svg(axes: Axes) -> str:
    figure = axes.figure
    assert isinstance(figure, Figure)
    _lay_out(axes, *figure.get_size_inches())
    return as_svg(figure)


def weight_paths(curve: Curve, count: int, unit: float = 1.0) -> WeightPaths:
    """The chosen model's `count` largest weights along the curve. `unit` is the solver's."""
    solved = [p.solution for p in curve.points if p.solution and p.outcome != Outcome.STOPPED_EARLY]
    solved = [fit for fit in solved if fit.coef.nnz or not curve.plain]
    assert curve.chosen.solution is not None
    at_choice = curve.chosen.solution.coef.tocoo(copy=True)
    at_choice.eliminate_zeros()
    largest = np.argsort(-np.abs(at_choice.data), kind="stable")[:count]
    rows, columns = at_choice.row[largest], at_choice.col[largest]
    values = [np.ravel(solution.coef[rows, columns]) for solution in solved if len(largest)]
    every = [*solved, curve.chosen.solution]
    *places, chosen = (len(fit.support) if curve.plain else fit.penalty.C for fit in every)
    along = "features used" if curve.plain else "C"
    return WeightPaths(along, np.array(places), chosen, rows, columns, unit * np.array(values))
