"""The tables and the plot of `benchmarks.path`. Run alone, it reports every set kept on disk."""

import json

from matplotlib.figure import Figure

from benchmarks.support.contenders import OURS, PEERS
from benchmarks.support.datasets import RECIPES
from benchmarks.support.places import WORK
from benchmarks.support.race import Ratio, geometric_mean
from benchmarks.support.tables import header, row

RESULTS = WORK / "results"
TARGETS = (1e-3, 1e-4)
WIDE = 100_000


def ratios(result: dict, step: int) -> dict[str, Ratio]:
    """Each peer's time over ours, to the target at position `step`."""
    ours, found = result["solvers"][OURS][step]["seconds"], {}
    for name in PEERS.keys() & result["solvers"].keys():
        figures = result["solvers"][name][step]
        seconds = figures.get("seconds", figures.get("stopped"))
        if isinstance(seconds, float):
            found[name] = Ratio(seconds / ours, "stopped" in figures)
    return found


def fastest(result: dict, step: int) -> tuple[str, Ratio]:
    name, ratio = min(ratios(result, step).items(), key=lambda item: item[1])
    return ("none finished by then" if ratio.at_least else name), ratio


def show_details(result: dict) -> None:
    header(result["name"], "Target", "Seconds", "C", "Objective", "Non-zeros", "Accuracy", "MB")
    for name, by_target in result["solvers"].items():
        for target, found in zip(TARGETS, by_target, strict=True):
            if isinstance(stopped := found.get("stopped"), float):
                row(name, f"{target:.0e}", f"> {stopped:.3g}", *[""] * 5)
            elif stopped:
                row(name, f"{target:.0e}", stopped, *[""] * 5)
            else:
                cells = "{seconds:.3g} {C:.3g} {objective:.6f} {nnz:,} {accuracy:.4f}"
                megabytes = found["peak_bytes"] // 10**6
                row(name, f"{target:.0e}", *cells.format(**found).split(), megabytes)


def show_summary(results: list[dict]) -> None:
    header("Data", "Rows × features", "Ours, 1e-3", "Fastest peer", "Ours, 1e-4", "Fastest peer")
    for result in results:
        cells = []
        for step, ours in enumerate(result["solvers"][OURS]):
            name, ratio = fastest(result, step)
            cells += [f"{ours['seconds']:.2g} s", f"{ratio} ({name})"]
        row(result["name"], "{:,} × {:,}".format(*result["shape"]), *cells)
    if wide := [result for result in results if result["shape"][1] >= WIDE]:
        means = [geometric_mean([fastest(result, step)[1] for result in wide]) for step in (0, 1)]
        row("geometric mean", f"{WIDE:,}+ features", "", means[0], "", means[1])


def plot(results: list[dict]) -> Figure:
    figure = Figure(figsize=(8, 1.6 + 0.42 * len(results)), layout="constrained")
    axes = figure.subplots()
    for k, name in enumerate(PEERS):
        axes.plot([], [], "o", color=f"C{k}", label=name)
        for line, result in enumerate(results):
            if ratio := ratios(result, 0).get(name):
                style = {"marker": ">", "fillstyle": "none"} if ratio.at_least else {"marker": "o"}
                axes.plot(ratio.value, line + (k - len(PEERS) / 2) / 12, color=f"C{k}", **style)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(results)), [result["name"] for result in results], parse_math=False)
    axes.set_yticks([line + 0.45 for line in range(len(results))], minor=True)
    axes.grid(axis="y", which="minor", color="0.9")
    axes.set(xscale="log", xlabel="Peer's time ÷ lassoflow's, to within 1e-3 (▷ stopped there)")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1×", "2×", "5×", "10×", "20×", "50×"])
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def report(names: list[str]) -> None:
    results = [json.loads((RESULTS / f"{name}.json").read_text()) for name in names]
    for result in results:
        show_details(result)
    show_summary(results)
    plot(results).savefig(RESULTS / "speed.png", dpi=110)
    print(f"\nPlot: {RESULTS / 'speed.png'}")


if __name__ == "__main__":
    kept = sorted(file.stem for file in RESULTS.glob("*.json"))
    report([name for name in RECIPES if name in kept] + [n for n in kept if n not in RECIPES])
