"""Turns ingested rows into the block store: learns the vocabulary, and writes each block as CSR."""

import os
import re
import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.core.kernels import kernel
from lassoflow.core.storage import filling, mapped, write_checked
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.definitions import Definitions, write_definitions
from lassoflow.datasets.features.family import side_by_side
from lassoflow.datasets.features.fitted import FittedFeaturizer, Match
from lassoflow.datasets.features.hashing import commonest_in_groups, numbered
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.ingestion.parts import Ingested, Part
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.store.blocks import FEATURIZER_FOLDER, BlockFile, BlockStore
from lassoflow.datasets.store.vocabulary import keep_all, learn_vocabulary
from lassoflow.datasets.strings import joined
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.rows.csr import CsrBlock, frozen

_HOMES_FILE = "homes.bin"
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
    earlier : a store that was built alike from fewer of these splits. Unless more rows change their
        features, its blocks are then shared, and the new features come after its own.
    """
    with filling(folder) as folder:
        (scratch := folder / f"scratch-{uuid.uuid4().hex}").mkdir()
        job = Job(ingested.folder, folder, scratch, ingested.target, mask_personal)
        earlier = earlier if earlier and keep_all(ingested.families) else None
        done = earlier.learned if earlier else ()
        learned = [p for split in training if split not in done for p in ingested.parts[split]]
        _save_vocabulary(ingested, learned, scratch, engine, earlier)
        homes = {part: home for home, part in enumerate(learned)}
        calls = [
            (job, split, i, part, homes.get(part))
            for split, parts in ingested.parts.items()
            if split not in done
            for i, part in enumerate(parts)
        ]
        try:
            results = engine.map_blocks(build_block, calls)
            featurizer = _learned(scratch)[0]
        finally:
            _loaded.pop(scratch, None)
        built: dict[str, list[Built]] = {split: [] for split in ingested.parts}
        for (_, split, *_), result in zip(calls, results, strict=True):
            built[split].append(result)
        tables: Iterable[pa.Table] = (r.definitions.read(scratch) for r in results if r.definitions)
        if earlier:
            built |= {split: _shared_blocks(earlier, split, folder) for split in done}
            known = earlier.featurizer.stored_definitions()
            tables = chain((piece.replaced(name=None).table for piece in known), tables)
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
) -> None:
    known = earlier.featurizer if earlier else None
    vocabulary, tally = learn_vocabulary(ingested, parts, scratch, engine, known)
    undefined = Definitions.joined().to_parquet()
    featurizer = FittedFeaturizer(ingested.families, vocabulary, len(tally.keys), undefined)
    if not isinstance(engine, ThreadEngine):  # other processes load them from there
        featurizer.save(scratch)
        write_checked(scratch / _HOMES_FILE, tally.homes.data)
    _loaded[scratch] = featurizer, frozen(tally.homes)


_loaded: dict[Path, tuple[FittedFeaturizer, np.ndarray]] = {}
_loading = threading.Lock()


def _learned(scratch: Path) -> tuple[FittedFeaturizer, np.ndarray]:
    """The featurizer and its features' homes, loaded once in each process until the build ends."""
    with _loading:
        for ended in [path for path in list(_loaded) if not path.exists()]:
            _loaded.pop(ended, None)
        if scratch not in _loaded:
            homes = np.frombuffer(mapped(scratch / _HOMES_FILE), np.int32)
            _loaded[scratch] = FittedFeaturizer.open(scratch), homes
        return _loaded[scratch]


def build_block(job: Job, split: str, index: int, part: Part, home: int | None) -> Built:
    """Write one block. A training block, numbered `home`, defines the features it holds most."""
    (featurizer, homes), table = _learned(job.scratch), part.read_narrow(job.rows)
    placed, defined, unseen, terms = [], [], Counter[str](), Counter[str]()
    cells = Cells(table)
    for match in featurizer.matches(cells):
        placed.append(featurizer.place(match))
        if match.family.open_ended:
            unseen[match.family.title], terms[match.family.title] = match.unseen()
        if home is None:
            continue
        if len(at_home := _at_home(match.entries, homes, home)):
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


@kernel()
def _at_home(entries: np.ndarray, homes: np.ndarray, home: int) -> np.ndarray:
    positions, size = np.empty(len(entries), np.int64), 0
    for at, entry in enumerate(entries):
        positions[size] = at
        size += entry >= 0 and homes[np.uint32(entry)] == home
    return positions[:size]


def _shared_blocks(earlier: BlockStore, split: str, folder: Path) -> list[Built]:
    for block in earlier.blocks[split]:
        try:
            os.link(earlier.folder / block.file, folder / block.file)
        except OSError:  # not every file system has hard links
            shutil.copyfile(earlier.folder / block.file, folder / block.file)
    titles = Counter(earlier.summary["splits"][split]["unseen"].keys())  # no term is unseen
    return [Built(block, None, Counter(), titles) for block in earlier.blocks[split]]


def _definitions(match: Match, positions: np.ndarray) -> Definitions:
    """A bucket is defined by the commonest of the terms that share it."""
    terms = match.terms
    if terms.unhashed is None:
        chosen = numbered(terms.keys[positions])[0]
    else:
        chosen = commonest_in_groups(terms.keys[positions], terms.unhashed[positions])
    positions = positions[chosen]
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
