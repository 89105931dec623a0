"""How a new model's data and features differ from the champion's."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.rules import Rule
from lassoflow.datasets.sampling import joined_table
from lassoflow.models.model import Model
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel
from lassoflow.tracking.registry.profile import DataProfile
from lassoflow.tracking.registry.sizes import Sizes

SAMPLED_ROWS, SAMPLED_BYTES = 20_000, 4 << 20
LISTED_FEATURES = 100

Unseen = dict[str, tuple[int, int]]  # by family: the terms that a profile lacks, and all terms


@dataclass(frozen=True)
class Drift:
    """`figures` are logged as metrics. `details` is logged as JSON, as users' text is its keys.

    `new_words` holds the shares of categories and words that the champion lacks, and that the new
    model does. Crosses and numbers, which would dilute them, count only if there is nothing else.
    """

    figures: dict[str, float]
    details: dict[str, Any]
    new_words: tuple[float, float]


def measure_drift(
    candidate: NewModel, profile: DataProfile, own_unseen: Unseen, champion: CurrentChampion
) -> Drift:
    new_rates, old_rates = profile.label_rates, champion.profile.label_rates
    figures = _label_figures(candidate, profile, champion.profile)

    # Some terms are new on any held-out rows, so the new model's rate is the one to expect.
    unseen = unseen_terms(champion.profile, candidate)
    for name, counts in ("unseen_rate", unseen), ("own_unseen_rate", own_unseen):
        if counts:
            figures[name] = _share(counts.values())

    new, old = comparable_features(candidate.model), comparable_features(champion.model)
    figures["feature_overlap"] = len(new & old) / len(new | old) if new | old else 1.0
    details = {
        "holder": champion.version,
        "label_rates": {"newcomer": new_rates, "holder": old_rates},
        "unseen_rates": {title: missing / total for title, (missing, total) in unseen.items()},
        "features_gained": sorted(new - old)[:LISTED_FEATURES],
        "features_lost": sorted(old - new)[:LISTED_FEATURES],
    }
    words = _of_words(champion.profile, unseen), _of_words(profile, own_unseen)
    return Drift(figures, figures | details, words)


def comparable_features(model: Model) -> set[str]:
    """The features' names, with one for each column that rules or steps test in place of theirs.

    Another night's rows give other edges and combinations, even if nothing has changed.
    """
    steps = model.featurizer.steps()
    tested, replaced = {step.column for step in steps.values()}, {*steps}
    for family, columns, _ in model.featurizer.operands():
        if isinstance(family, Rule):
            tested.update(field.title for field in family.fields)
            replaced.update(columns.tolist())
    names = {name for at, name in enumerate(model.feature_names) if at not in replaced}
    return names | {f"{title} (in rules)" for title in tested}


def _label_figures(candidate: NewModel, new: DataProfile, old: DataProfile) -> dict[str, float]:
    if new.label_mean is not None and old.label_mean is not None:
        # Labels of both signs may have a mean near 0, of which any change would be a large share.
        size = Sizes(*np.sum(old.baseline.sizes, axis=0)).typical
        shift = abs(new.label_mean - old.label_mean) / (max(abs(old.label_mean), size) or 1)
        means = {"label_mean": new.label_mean, "holder_label_mean": old.label_mean}
        return {"label_shift": shift} | means
    new_rates, old_rates = new.label_rates, old.label_rates
    if new.label_mean is not None or old.label_mean is not None:
        return {}
    changes = [abs(new_rates.get(k, 0) - old_rates.get(k, 0)) for k in new_rates | old_rates]
    figures = {"label_shift": sum(changes) / 2}
    if (positive := candidate.model.target.positive) and positive in old_rates:
        figures["label_rate"] = new_rates.get(positive, 0)
        figures["holder_label_rate"] = old_rates[positive]
    return figures


def _share(counts: Collection[tuple[int, int]]) -> float:
    return sum(missing for missing, _ in counts) / max(sum(total for _, total in counts), 1)


def _of_words(profile: DataProfile, unseen: Unseen) -> float:
    others = {
        family.title
        for family in profile.families
        if isinstance(family, Categories) and (family.beside_number or len(family.fields) > 1)
    }
    return _share([unseen[title] for title in unseen.keys() - others] or unseen.values())


def unseen_terms(profile: DataProfile, candidate: NewModel) -> Unseen:
    try:
        return profile.unseen_terms(_sample(candidate)) if profile.families else {}
    except InputError:  # a column changed its kind, which the comparison reports
        return {}


def _sample(candidate: NewModel) -> list[pa.Table]:
    """Held-out rows at even steps, since rows are often in order of time."""
    is_known = candidate.reports_held_out
    n_rows = len(candidate.reported.labels) if is_known else sum(map(len, candidate.held_out(())))
    stride = n_rows // SAMPLED_ROWS + 1
    batches = [b.take(np.arange(0, len(b), stride)) for b in candidate.held_out(()) if len(b)]
    if stride > 1 and candidate.run:
        batches = [joined_table(batches)]
    # Long texts show as many terms in fewer rows.
    stride = sum(batch.nbytes for batch in batches) // SAMPLED_BYTES + 1
    return [batch.take(np.arange(0, len(batch), stride)) for batch in batches]
