"""A large real set, as svmlight: `python -m benchmarks.support.genes markers.fasta`.

The sequences are MetaPhlAn2's markers (MIT), from Debian's package `metaphlan2-data`. A row holds
the distinct 10-mers of a gene's first 300 bases, and its label is whether it has a GeneID.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.support.places import GENES

ROWS, BASES, K = 500_000, 300, 10
_CODES = np.full(256, -(4**K), np.int64)  # any other letter makes its 10-mers negative
_CODES[list(b"ACGT")] = range(4)


def write_genes(fasta: Path) -> None:
    records = fasta.read_bytes().split(b">")[1:]
    pairs = np.array([b" %d:1" % (id + 1) for id in range(4**K)], object)
    GENES.parent.mkdir(exist_ok=True)
    with GENES.open("wb") as out:
        for at in np.random.default_rng(0).permutation(len(records))[:ROWS]:
            name, _, sequence = records[at].partition(b"\n")
            bases = np.frombuffer(sequence.replace(b"\n", b"")[:BASES].upper().ljust(K), np.uint8)
            ids = np.unique(np.convolve(_CODES[bases], 4 ** np.arange(K), "valid"))
            label = b"1" if name.startswith(b"GeneID") else b"0"
            out.write(label + b"".join(pairs[ids[ids >= 0]]) + b"\n")


if __name__ == "__main__":
    write_genes(Path(sys.argv[1]))
