"""Peak memory on long rows, input and interpreter included, against LIBLINEAR's at a single C."""

import sys

from benchmarks.support import datasets
from benchmarks.support.contenders import OURS
from benchmarks.support.race import GRID, timed
from benchmarks.support.tables import header, row

FITS = {
    "LIBLINEAR": ("LIBLINEAR", [1.0], 0.1),
    "`logistic_path`, 16 values of C": (OURS, GRID, 1e-3),
    "`L1FeatureSelector`, C = 0.1, 1 or 10 by validation": ("selector", [0.1, 1.0, 10.0], 1e-3),
}


def main() -> None:
    data = datasets.load(sys.argv[1] if sys.argv[1:] else "synthetic-long-rows-large")
    peaks = {
        title: timed(name, data, Cs, tol)[0]["peak_bytes"]
        for title, (name, Cs, tol) in FITS.items()
    }
    header(str(data), "Peak", "Share of LIBLINEAR's")
    for title, peak in peaks.items():
        row(title, f"{peak / 1e9:.2f} GB", f"{peak / peaks['LIBLINEAR']:.2f}")


if __name__ == "__main__":
    main()
