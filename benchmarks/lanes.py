"""What the shared pass and the second thread gain, on the search of sixteen values of C."""

import sys

from benchmarks.support import datasets, options
from benchmarks.support.contenders import CORES, OURS
from benchmarks.support.race import GRID, Race, Ratio, geometric_mean
from benchmarks.support.tables import header, row

TARGET = 1e-3


def gains(data: datasets.Dataset) -> list[Ratio]:
    race = Race(data, GRID)
    ours = race.run(OURS, TARGET)
    sequences = [race.run(name, TARGET) for name in ("16 runs", "one lane")]
    serial = race.attempt("one thread", ours.tol)
    return [Ratio(other.seconds / ours.seconds) for other in (*sequences, serial)]


def main() -> None:
    table = {}
    for data in map(datasets.load, options.parse(options.parser(__doc__)).sets):
        print(data, file=sys.stderr)
        table[data.name] = gains(data)
    table["geometric mean"] = [geometric_mean(list(c)) for c in zip(*table.values(), strict=True)]
    header("Gain over", "16 warm runs", "the same, set up once", f"1 thread of {CORES}")
    for name, ratios in table.items():
        row(name, *ratios)


if __name__ == "__main__":
    main()
