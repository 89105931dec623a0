"""What the shared pass and the second thread gain, on the search of sixteen values of C."""

import sys
from argparse import Namespace

from benchmarks.support import datasets, options
from benchmarks.support.contenders import CORES, OURS
from benchmarks.support.race import GRID, Race, Ratio, geometric_mean
from benchmarks.support.tables import header, row

TARGET = 1e-3
SEQUENCES = {"16 runs": "16 warm runs", "one lane": "the same, set up once"}


def gains(data: datasets.Dataset, sequences: list[str], chosen: Namespace) -> list[Ratio]:
    race = Race(data, GRID)
    ours = race.run(OURS, TARGET)
    for name in sequences:
        race.run(name, TARGET, options.peer_limit(chosen, ours.seconds))
    serial = race.attempt("one thread", ours.tol)
    ratios = [race.ratio(name, TARGET, ours.seconds) for name in sequences]
    return [*ratios, Ratio(serial.seconds / ours.seconds)]


def main() -> None:
    chosen = options.parse(options.parser(__doc__))
    sequences = ["16 runs"] if chosen.quick else list(SEQUENCES)
    table = {}
    for data in map(datasets.load, chosen.sets):
        print(data, file=sys.stderr)
        table[data.name] = gains(data, sequences, chosen)
    table["geometric mean"] = [geometric_mean(list(c)) for c in zip(*table.values(), strict=True)]
    header("Gain over", *map(SEQUENCES.get, sequences), f"1 thread of {CORES}")
    for name, ratios in table.items():
        row(name, *ratios)


if __name__ == "__main__":
    main()
