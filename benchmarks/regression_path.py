"""Sixteen values of C to 1e-3 under squared error and Poisson, in CPU time on one thread."""

import argparse
import sys

import numpy as np

from benchmarks.support import datasets
from benchmarks.support.contenders import NUMBER_FAMILIES, NUMBER_PEERS, entrant
from benchmarks.support.number_sets import NARROW, WIDE
from benchmarks.support.race import Race, Ratio, geometric_mean
from benchmarks.support.tables import header, row

TARGET = 1e-3
# As glmnet does: the last C over the first, where features outnumber rows and where they do not.
WIDE_SPAN, NARROW_SPAN = 100, 10_000


def grid(data: datasets.Dataset) -> list[float]:
    """From the C at which the first feature enters, which is the same for both families."""
    first = 1 / np.abs(data.X.T @ (data.y - data.y.mean())).max()
    return (first * np.geomspace(1, WIDE_SPAN if data.is_wide else NARROW_SPAN, 16)).tolist()


def peer_ratio(race: Race, peer: str, ours: float, limit: float) -> Ratio | str:
    """Its time over ours in the layout that suits it best, or else why it has none."""
    layouts = [False] if race.data.is_wide else [True, False]
    names = [entrant(peer, race.data.family, dense) for dense in layouts]
    for name in names:
        race.run(name, TARGET, limit)
    ratios = [ratio for name in names if (ratio := race.ratio(name, TARGET, ours))]
    return min(ratios) if ratios else str(race.stopped[names[0]])


def show_race(name: str, family: str, chosen: argparse.Namespace) -> Ratio:
    """Prints a row, and returns the ratio of the fastest peer."""
    data = datasets.load_numbers(name, family)
    print(data, file=sys.stderr)
    race = Race(data, grid(data))
    ours = race.run(race.ours, TARGET)
    limit, cells = chosen.patience * ours.seconds, dict.fromkeys(NUMBER_PEERS, "")
    for peer, (_, _, families) in NUMBER_PEERS.items():
        if family in families and peer in (chosen.peer or NUMBER_PEERS):
            cells[peer] = peer_ratio(race, peer, ours.seconds, limit)
    if race.distance(ours) > TARGET:
        raise SystemExit("a peer lowered the best known objective, which is now kept: run again")
    shape = "{:,} × {:,}".format(*data.X.shape)
    row(name, family, shape, f"{ours.nnz[-1]:,}", f"{ours.seconds:.2g} s", *cells.values())
    return min(cell for cell in cells.values() if isinstance(cell, Ratio))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"any of: {', '.join(WIDE | NARROW)}")
    parser.add_argument("--family", action="append", choices=NUMBER_FAMILIES, help="repeatable")
    parser.add_argument("--peer", action="append", choices=NUMBER_PEERS, help="repeatable")
    parser.add_argument(
        "--patience", type=float, default=10.0, help="stop a peer at this multiple of our time"
    )
    chosen = parser.parse_args()
    header("Data", "Family", "Rows × features", "Last non-zeros", "Ours", *NUMBER_PEERS)
    fastest = {
        (name, family): show_race(name, family, chosen)
        for name in chosen.sets or WIDE | NARROW
        for family in chosen.family or NUMBER_FAMILIES
    }
    header("Fastest peer ÷ ours, geometric mean", *NUMBER_FAMILIES, "both")
    for title, names in ("wide", WIDE), ("narrow", NARROW):
        groups = [
            [ratio for (name, family), ratio in fastest.items() if name in names and family in some]
            for some in [*zip(NUMBER_FAMILIES), NUMBER_FAMILIES]
        ]
        row(title, *(geometric_mean(ratios) if ratios else "" for ratios in groups))


if __name__ == "__main__":
    main()
