"""Finds the parts of a new model that give the label away, and those that did not do so before.

Training leaves out what its rows show to be a sure leak. This sees the later rows as well.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lassoflow.datasets.features.leaks import ENOUGH_ERRORS, Degree, Leak, column_leaks
from lassoflow.datasets.features.term_leaks import term_leaks
from lassoflow.datasets.numbers import MISSING, UNREADABLE
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.datasets.sampling import Sample
from lassoflow.models.model import Model
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel

_RISE = 2  # in degrees, since a rise by one may be chance
_MOST_NEW = 0.75  # of the rows, so that enough are left to show what is usual
_PROOF = 200  # rows; in fewer of the newest, a strong and honest column may be flawless by chance


class Finding(NamedTuple):
    """A `leak` in all rows or in the newest, and its `usual` degree in all rows or the earlier."""

    leak: Leak
    usual: Degree

    @property
    def rank(self) -> tuple[bool, Degree]:
        return self.leak.degree >= self.usual + _RISE, self.leak.degree


def find_leaks(candidate: NewModel) -> dict[str, Finding]:
    """By the column or feature of the model, as a message names it."""
    model, seen = candidate.model, candidate.observed
    if (sample := seen.sample) is None:
        return {}
    sample = model.target.with_amounts(sample)
    found = {name: Finding(leak, leak.degree) for name, leak in _leaks_in(sample, model).items()}
    # A leak that has just begun is lost among all the rows, so try the last 1, 2, 4... periods.
    for power in range(len(seen.counts).bit_length() if seen.n_newest else 0):
        is_new = sample.periods >= len(seen.counts) - 2**power
        if 0 < is_new.mean() <= _MOST_NEW:
            for name, finding in _begun(sample, is_new, model):
                found[name] = max(found.get(name, finding), finding, key=lambda f: f.rank)
    return found


def _begun(sample: Sample, is_new: np.ndarray, model: Model) -> Iterator[tuple[str, Finding]]:
    """What tells the label in the new rows, beside how much it told in the earlier ones."""
    newer = _leaks_in(sample.where(is_new), model)
    if not (newer := {name: leak for name, leak in newer.items() if leak.degree >= Degree.NEAR}):
        return
    earlier = _leaks_in(rows := sample.where(~is_new), model)
    were_empty = {
        f"column {name!r}"
        for name in _columns(rows, model)
        if (rows.cells.parsed(name).forms == MISSING).all()
    }
    for name, leak in newer.items():
        usual = earlier[name].degree if name in earlier else Degree.NONE
        if leak.support >= ENOUGH_ERRORS or name in were_empty:
            degree = Degree.NEAR if usual and leak.support < _PROOF else leak.degree
            yield (
                name,
                Finding(Leak(degree, f"{leak.figures}, among the newest", leak.support), usual),
            )


def _columns(rows: Sample, model: Model) -> dict[str, str]:
    read = model.featurizer.input_columns.items()
    return {name: kind for name, kind in read if name not in (IDS, VALUES) and rows.cells.has(name)}


def _leaks_in(rows: Sample, model: Model) -> dict[str, Leak]:
    kinds, cells = _columns(rows, model), rows.cells
    columns = column_leaks(rows, kinds)
    if any(leak.degree == Degree.SURE and leak.is_measure for leak in columns.values()):
        # The columns that the model can do without may show that the task is simply easy.
        others = {
            name: "text" if (cells.parsed(name).forms == UNREADABLE).any() else "numeric"
            for name in filter(cells.has, model.origin.layout.feature_columns)
        }
        columns = column_leaks(rows, others | kinds)
    terms = [
        term
        for family in model.featurizer.families
        if all(map(cells.has, family.inputs))
        for term in term_leaks(rows, family)
    ]
    used = set(model.feature_names if terms else ())
    return {f"column {name!r}": leak for name, leak in columns.items() if name in kinds} | {
        f"feature {term.name!r}": term.leak for term in terms if term.name in used
    }


def new_leaks(found: Mapping[str, Finding], champion: CurrentChampion | None) -> dict[str, Leak]:
    """What tells much more of the label than it did for the champion.

    Without a champion, a near leak that all the rows share is taken to be an honest column.
    """
    known: Mapping[str, int] = {n: f.usual for n, f in found.items() if f.usual < Degree.SURE}
    known = _known_to(champion) if champion else known
    return {
        name: leak for name, (leak, _) in found.items() if leak.degree >= known.get(name, 0) + _RISE
    }


def _known_to(champion: CurrentChampion) -> Mapping[str, int]:
    model, baseline = champion.model, champion.profile.baseline
    if baseline.leak_degrees is not None:
        return baseline.leak_degrees
    # Up to 0.2.0 only sure leaks were noted, so anything that the model uses may have been near.
    used = [f"column {name!r}" for name in model.featurizer.input_columns]
    used += [f"feature {name!r}" for name in model.feature_names]
    return dict.fromkeys(used, Degree.STRONG) | dict.fromkeys(baseline.leaks, Degree.SURE)


def leak_degrees(
    found: Mapping[str, Finding], candidate: NewModel, champion: CurrentChampion | None
) -> dict[str, int]:
    """What is usual if the candidate becomes the champion, whether by its merits or by hand."""
    degrees = {name: int(finding.usual) for name, finding in found.items()}
    degrees |= {name: int(leak.degree) for name, leak in new_leaks(found, champion).items()}
    for name, before in _known_to(champion).items() if champion else ():
        if candidate.model.is_online:  # one update shows too little of what is usual
            degrees[name] = max(int(before), degrees.get(name, 0))
        elif name in found:
            degrees[name] = max(int(min(before, found[name].leak.degree)), degrees[name])
    return degrees
