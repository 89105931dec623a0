"""How a new model's data and features differ from the champion's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel
from lassoflow.tracking.registry.profile import DataProfile

SAMPLED_ROWS = 20_000
LISTED_FEATURES = 100

Unseen = dict[str, tuple[int, int]]  # by family: the terms that a profile lacks, and all terms


@dataclass(frozen=True)
class Drift:
    """`figures` are logged as metrics. `details` is logged as JSON, as users' text is its keys."""

    figures: dict[str, float]
    details: dict[str, Any]


def measure_drift(
    candidate: NewModel, profile: DataProfile, own_unseen: Unseen, champion: CurrentChampion
) -> Drift:
    new_rates, old_rates = profile.label_rates, champion.profile.label_rates
    changes = [abs(new_rates.get(k, 0) - old_rates.get(k, 0)) for k in new_rates | old_rates]
    figures = {"label_shift": sum(changes) / 2}
    if (positive := candidate.model.target.positive) and positive in old_rates:
        figures["label_rate"] = new_rates.get(positive, 0)
        figures["holder_label_rate"] = old_rates[positive]

    # Some terms are new on any held-out rows, so the new model's rate is the one to expect.
    unseen = unseen_terms(champion.profile, candidate)
    for name, counts in ("unseen_rate", unseen), ("own_unseen_rate", own_unseen):
        if counts:
            missing, total = map(sum, zip(*counts.values(), strict=True))
            figures[name] = missing / total

    new, old = set(candidate.model.feature_names), set(champion.model.feature_names)
    figures["feature_overlap"] = len(new & old) / len(new | old) if new | old else 1.0
    details = {
        "holder": champion.version,
        "label_rates": {"newcomer": new_rates, "holder": old_rates},
        "unseen_rates": {title: missing / total for title, (missing, total) in unseen.items()},
        "features_gained": sorted(new - old)[:LISTED_FEATURES],
        "features_lost": sorted(old - new)[:LISTED_FEATURES],
    }
    return Drift(figures, figures | details)


def unseen_terms(profile: DataProfile, candidate: NewModel) -> Unseen:
    try:
        return profile.unseen_terms(_sample(candidate)) if profile.families else {}
    except InputError:  # a column changed its kind, which the comparison reports
        return {}


def _sample(candidate: NewModel) -> Iterator[pa.Table]:
    """Held-out rows at even steps, since rows are often in order of time."""
    stride = sum(batch.num_rows for batch in candidate.held_out(())) // SAMPLED_ROWS + 1
    return (b.take(list(range(0, len(b), stride))) for b in candidate.held_out(()) if len(b))
