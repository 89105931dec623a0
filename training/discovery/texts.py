"""Tries other features for columns of text: a weighting, and character n-grams beside the words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lassoflow.configs.features import ColumnConfig
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.training.discovery.trials import Trials
from lassoflow.training.settings import DiscoverySettings

CHARACTERS = {"unit": "chars", "shortest": 3, "longest": 4}
# Characters make up for words that are rare or misspelt, and give a row six times the entries.
# That cannot pay where a text has many words, or where there are very many texts.
LONGEST_MEAN_BYTES, MOST_TEXT_BYTES = 300, 8 << 20
LEAST_GAIN = 0.01  # of the held-out loss
_ROUGH_TOL = 1e-2


class Text(NamedTuple):
    """The position of a family that may be weighted, and whether characters may join it."""

    at: int
    takes_characters: bool


def texts_in(
    rows: Ingested, wanted: DiscoverySettings, columns: Mapping[str, ColumnConfig]
) -> list[Text]:
    """The families of n-grams that the user's settings for their `columns` leave open."""
    ngrams = {at: f for at, f in enumerate(rows.families) if isinstance(f, Ngrams)}
    texts, n_families = [], Counter(family.column for family in ngrams.values())
    for at, family in ngrams.items() if wanted.weighting else ():
        given = columns.get(family.column, ColumnConfig())
        # A word that is left out would still count in a row's length, and show in its characters.
        if family.unit == "bytes" or given.weighting or given.normalize or family.left_out:
            continue
        own_names = f"{family.column}:", family.title  # characters would get round their penalty
        is_set = given.options() or any(n.startswith(own_names) for n in wanted.named_features)
        texts.append(Text(at, wanted.characters and not is_set and n_families[family.column] == 1))
    return texts


def try_texts(
    trials: Trials, families: list[AnyFamily], texts: Sequence[Text]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Changes `families`. Returns the columns that were weighted, and those that got characters.

    Binary words read most easily, so they stay unless they lose by a standard error. Characters
    cost far more, so they must win clearly. Under `nonnegative` both are binary, as other words
    would dilute a sublinear value.
    """
    ngrams = {at: f for at, _ in texts if isinstance(f := families[at], Ngrams)}
    update = {"weighting": "binary" if trials.nonnegative else "sublinear"}
    weighted = [f.model_copy(update=update) if at in ngrams else f for at, f in enumerate(families)]
    short = _short(trials, [ngrams[at] for at, takes_characters in texts if takes_characters])
    if trials.nonnegative and not short:
        return (), ()
    if trials.rows.target.n_margins > 1:  # each C is solved alone, and a verdict needs few digits
        trials = copy(trials)
        trials.solver = replace(trials.solver, tol=max(trials.solver.tol, _ROUGH_TOL))
    # Characters overlap, and tell most when they share the weight, which L1 does not let them.
    fit = partial(trials.fit, label_aware=True, wide=bool(short))
    binary = fit(families)
    sublinear = binary if trials.nonnegative else fit(weighted, near=binary)
    is_weighted = sublinear.judged.beats(binary.judged, 1.0)
    if characters := [family.model_copy(update=CHARACTERS | update) for family in short]:
        both = fit([*weighted, *characters], near=sublinear).judged
        words = (sublinear if is_weighted else binary).judged
        if not (both.beats(words, CLEARLY) and both.value < (1 - LEAST_GAIN) * words.value):
            characters = []
    if not (is_weighted or characters):
        return (), ()
    families[:] = [*weighted, *characters]
    names = tuple(dict.fromkeys(family.column for family in ngrams.values()))
    return () if trials.nonnegative else names, tuple(family.column for family in characters)


def _short(trials: Trials, families: Sequence[Ngrams]) -> list[Ngrams]:
    """Those whose texts are short, as far as all their training rows stay within the limit."""
    n_rows, short = trials.rows.n_rows("train"), []
    room = MOST_TEXT_BYTES / n_rows
    for family in families:
        mean = family.strings(trials.cells).nbytes / trials.cells.n_rows
        if mean <= min(LONGEST_MEAN_BYTES, room):
            short.append(family)
            room -= mean
    return short
