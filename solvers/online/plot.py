"""A picture of how FTRL treats chosen features."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from lassoflow.core.errors import InputError
from lassoflow.solvers.online.ftrl import FTRLTrace

LINE, BAND = "#1f5fa8", "#f2c879"
LONGEST_NAME = 40


def plot_trace(
    trace: FTRLTrace, l1: float, lane: int = 0, names: Mapping[int, str] | None = None
) -> Figure:
    """w, z and n by step, a row for each feature. w is exactly 0 while z is in the band ±`l1`.

    `lane` is the position of `l1` among the strengths that were learned.

    Examples
    --------
    >>> from lassoflow.solvers import FTRLClassifier
    >>> model = FTRLClassifier(trace=[0]).fit([[1, 0], [0, 1]] * 50, [1, 0] * 50)
    >>> plot_trace(model.trace_, l1=1, names={0: "colour=red"}).savefig("trace.png")
    """
    features = np.unique(trace.features).tolist()
    if not features:
        raise InputError("the trace is empty: no row held a traced feature")
    if not 0 <= lane < trace.z.shape[1]:
        raise InputError(f"lane must be from 0 to {trace.z.shape[1] - 1}, not {lane}")
    figure = Figure(figsize=(11, 0.9 + 1.8 * len(features)), layout="constrained")
    grid = figure.subplots(len(features), 3, sharex=True, squeeze=False)
    for (w, z, n), feature in zip(grid, features, strict=True):
        history = trace.of(feature)
        # A value holds until the feature next occurs.
        steps = np.append(history.steps, trace.steps.max())
        for axes, values in (w, history.w), (z, history.z), (n, history.n):
            held = np.append(values[:, lane], values[-1, lane])
            axes.step(steps, held, where="post", color=LINE, lw=1.2, marker=".", markevery=[0])
            axes.spines[["top", "right"]].set_visible(False)
        w.axhline(0, color="grey", lw=0.6, zorder=0)
        band = z.axhspan(-l1, l1, color=BAND, alpha=0.5, lw=0, zorder=0)
        name = (names or {}).get(feature, f"column {feature}")
        shown = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
        w.set_title(shown, loc="left", fontsize=10, fontweight="bold", parse_math=False)
        for axes, symbol in (w, "weight w"), (z, "accumulator z"), (n, "squared gradients n"):
            axes.set_ylabel(symbol, fontsize=9)
    for axes in grid[-1]:
        axes.set_xlabel("rows learned")
        axes.locator_params(axis="x", nbins=5, integer=True)
    label = f"|z| ≤ λ₁ = {l1:g}, where the weight is exactly 0"
    figure.legend([band], [label], loc="outside upper center", frameon=False)
    return figure
