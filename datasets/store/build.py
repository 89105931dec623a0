"""Turns ingested rows into the block store: learns the vocabulary, and writes each block as CSR."""

import re
import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.core.storage import filling, mapped, write_checked
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.definitions import Definitions, write_definitions
from lassoflow.datasets.features.family import side_by_side
from lassoflow.datasets.features.fitted import FittedFeaturizer, Match
from lassoflow.datasets.features.hashing import commonest_in_groups
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.ingestion.parts import Ingested, Part
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.store.blocks import FEATURIZER_FOLDER, BlockFile, BlockStore
from lassoflow.datasets.store.vocabulary import KNOWN, keep_all, learn_vocabulary
from lassoflow.datasets.strings import joined
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.rows.csr import CsrBlock

_HOMES_FILE, _MOVES_FILE = "homes.bin", "moves.bin"
_PUNCTUATION = re.compile(r"[=:\[&.]")  # what features' names put after a column's


@dataclass(frozen=True)
class Job:
    """What every block of one build shares."""

    rows: Path
    store: Path
    scratch: Path
    target: Target
    mask_personal: bool


class Built(NamedTuple):
    block: BlockFile
    definitions: Part | None
    unseen: Counter[str]
    terms: Counter[str]


def build_store(
    ingested: Ingested,
    folder: Path,
    *,
    engine: Engine,
    training: Sequence[str] = ("train",),
    mask_personal: bool = True,
    earlier: BlockStore | None = None,
) -> BlockStore:
    """Learn the features from the training rows, and write every split as CSR blocks.

    Parameters
    ----------
    ingested : the result of an `Ingestion`.
    folder : an empty or new folder for the store.
    engine : where to work. A cluster's workers must see both folders at the same paths.
    training : the splits whose rows count as training rows.
    mask_personal : as the setting `features.mask_personal`.
    earlier : a store that was built alike from fewer of these splits. Their rows are then not read
        again, unless more rows change their features.
    """
    with filling(folder) as folder:
        scratch = folder / f"scratch-{uuid.uuid4().hex}"
        job = Job(ingested.folder, folder, scratch, ingested.target, mask_personal)
        earlier = earlier if earlier and keep_all(ingested.families) else None
        done = earlier.learned if earlier else ()
        learned = [p for split in training if split not in done for p in ingested.parts[split]]
        moves = _save_vocabulary(ingested, learned, scratch, engine, earlier)
        homes = {part: home for home, part in enumerate(learned)}
        calls = [
            (job, split, i, part, homes.get(part))
            for split, parts in ingested.parts.items()
            if split not in done
            for i, part in enumerate(parts)
        ]
        try:
            results = engine.map_blocks(build_block, calls)
            featurizer = _featurizer(scratch)
        finally:
            _loaded.pop(scratch, None)
        built: dict[str, list[Built]] = {split: [] for split in ingested.parts}
        for (_, split, *_), result in zip(calls, results, strict=True):
            built[split].append(result)
        tables: Iterable[pa.Table] = (r.definitions.read(scratch) for r in results if r.definitions)
        if earlier:
            built |= {split: _moved_blocks(job, earlier, split, engine) for split in done}
            tables = chain(_moved_definitions(earlier, moves), tables)
        featurizer = _defined(featurizer, tables, scratch)
        featurizer.save(folder / FEATURIZER_FOLDER)
        shutil.rmtree(scratch)
        blocks = {split: [result.block for result in built[split]] for split in built}
        BlockStore(
            n_features=featurizer.n_features,
            target=ingested.target,
            learned=tuple(training),
            blocks=blocks,
            summary=_summary(featurizer, built),
            warnings=_warnings(ingested, featurizer),
        ).write(folder)
    return BlockStore.open(folder)


def _save_vocabulary(
    ingested: Ingested,
    parts: Sequence[Part],
    scratch: Path,
    engine: Engine,
    earlier: BlockStore | None,
) -> np.ndarray:
    """Returns the column to which each of the `earlier` store's moves."""
    known = earlier.featurizer if earlier else None
    vocabulary, tally = learn_vocabulary(ingested, parts, scratch, engine, known)
    moves = np.flatnonzero(tally.homes == KNOWN).astype(np.int32)
    write_checked(scratch / _MOVES_FILE, moves.data)
    write_checked(scratch / _HOMES_FILE, tally.homes.data)
    undefined = Definitions.joined().to_parquet()
    featurizer = FittedFeaturizer(ingested.families, vocabulary, len(tally.keys), undefined)
    if not isinstance(engine, ThreadEngine):  # other processes load it from there
        featurizer.save(scratch)
    _loaded[scratch] = featurizer
    return moves


_loaded: dict[Path, FittedFeaturizer] = {}
_loading = threading.Lock()


def _featurizer(scratch: Path) -> FittedFeaturizer:
    """Loaded once in each process. A worker forgets those of builds that have ended."""
    with _loading:
        for ended in [path for path in list(_loaded) if not path.exists()]:
            _loaded.pop(ended, None)
        if scratch not in _loaded:
            _loaded[scratch] = FittedFeaturizer.open(scratch)
        return _loaded[scratch]


def build_block(job: Job, split: str, index: int, part: Part, home: int | None) -> Built:
    """Write one block. A training block, numbered `home`, defines the features it holds most."""
    featurizer, table = _featurizer(job.scratch), part.read_narrow(job.rows)
    homes = np.frombuffer(mapped(job.scratch / _HOMES_FILE), np.int32)
    placed, defined, unseen, terms = [], [], Counter[str](), Counter[str]()
    cells = Cells(table)
    for match in featurizer.matches(cells):
        placed.append(featurizer.place(match))
        if match.family.open_ended:
            unseen[match.family.title], terms[match.family.title] = match.unseen()
        if home is None:
            continue
        if (at_home := (match.entries >= 0) & (homes.take(match.entries) == home)).any():
            if job.mask_personal:
                match = match._replace(terms=with_masks(match.family, match.terms, cells))
            defined.append(_definitions(match, at_home).table)
    rows = side_by_side(placed, table.num_rows)
    block = CsrBlock(*rows, job.target.encode(table), row_weights(table))
    return Built(
        BlockFile.write(job.store, f"{split}-{index:05}.csr", block),
        Part.write(job.scratch, f"defined-{home}", pa.concat_tables(defined)) if defined else None,
        unseen,
        terms,
    )


def _moved_blocks(job: Job, earlier: BlockStore, split: str, engine: Engine) -> list[Built]:
    calls = [(job, earlier.folder, file) for file in earlier.blocks[split]]
    titles = Counter(earlier.summary["splits"][split]["unseen"].keys())  # no term is unseen
    return [Built(file, None, Counter(), titles) for file in engine.map_blocks(move_block, calls)]


def move_block(job: Job, folder: Path, file: BlockFile) -> BlockFile:
    """Write a block of an earlier store again, with the columns that its features now have."""
    block, moves = file.read(folder, check=True), mapped(job.scratch / _MOVES_FILE)
    indices = np.frombuffer(moves, np.int32).take(block.indices)
    return BlockFile.write(job.store, file.file, replace(block, indices=indices))


def _moved_definitions(earlier: BlockStore, moves: np.ndarray) -> Iterable[pa.Table]:
    pieces = earlier.featurizer.stored_definitions()
    return (piece.replaced(column=moves[piece.columns], name=None).table for piece in pieces)


def _definitions(match: Match, wanted: np.ndarray) -> Definitions:
    """A bucket is defined by the commonest of the terms that share it."""
    terms, positions = match.terms, np.flatnonzero(wanted)
    keys = terms.keys if terms.unhashed is None else terms.unhashed
    positions = positions[commonest_in_groups(match.entries[positions], keys[positions])]
    return Definitions.of(match.entries[positions], terms.operands(positions))


def _defined(
    featurizer: FittedFeaturizer, tables: Iterable[pa.Table], scratch: Path
) -> FittedFeaturizer:
    """The featurizer with these definitions."""
    if _may_be_spelt_alike({*featurizer.input_columns}):
        tables = [_told_apart(Definitions.joined(map(Definitions, tables)), featurizer).table]
    write_definitions(tables, file := scratch / "definitions")
    families, vocabulary = featurizer.families, featurizer.vocabulary
    return FittedFeaturizer(families, vocabulary, featurizer.n_features, mapped(file))


def _may_be_spelt_alike(columns: set[str]) -> bool:
    """Whether a column's name looks like that of another column's feature."""
    doubtful = filter(_PUNCTUATION.search, columns)
    return any(name[:end] in columns for name in doubtful for end in range(len(name)))


def _told_apart(definitions: Definitions, featurizer: FittedFeaturizer) -> Definitions:
    """Where two features are spelt alike, as `a=b=c` may be, each names its column too."""
    families, owners = featurizer.families, featurizer.vocabulary.family[definitions.columns]
    names = definitions.replaced(family=owners).names(families)
    codes = names.dictionary_encode().indices.to_numpy()
    shared = np.bincount(codes)[codes] > 1
    titles = pa.array([family.title for family in families], names.type).take(owners[shared])
    longer = joined(names.filter(shared), " (of ", titles, ")")
    return definitions.replaced(name=longer.take(pa.array(shared.cumsum() - 1, mask=~shared)))


def _summary(featurizer: FittedFeaturizer, built: dict[str, list[Built]]) -> dict[str, Any]:
    splits = {}
    for split, results in built.items():
        unseen = sum((result.unseen for result in results), Counter[str]())
        terms = sum((result.terms for result in results), Counter[str]())
        splits[split] = {
            "rows": sum(result.block.rows for result in results),
            "nnz": sum(result.block.nnz for result in results),
            "blocks": len(results),
            "unseen": {title: unseen[title] / count for title, count in terms.items()},
        }
    sizes = np.bincount(featurizer.vocabulary.family).tolist()
    return {
        "features": featurizer.n_features,
        "rows": sum(split["rows"] for split in splits.values()),
        "nnz": sum(split["nnz"] for split in splits.values()),
        "splits": splits,
        "families": {f.title: size for f, size in zip(featurizer.families, sizes, strict=True)},
    }


def _warnings(ingested: Ingested, featurizer: FittedFeaturizer) -> list[str]:
    if not featurizer.n_features:
        return ["the training rows give no features: each is constant, ignored or too rare"]
    used = {family.title for family in featurizer.families}
    return [
        f"{family.title!r} gives no features: no value occurs in {family.min_count} training rows"
        for family in ingested.families
        if family.title not in used and family.min_count > 1
    ]
