"""Say which splits lack a class, and why."""

from collections.abc import Collection, Iterator, Sequence

from lassoflow.configs.split import SplitConfig
from lassoflow.datasets.routing import Router
from lassoflow.datasets.splits import SPLITS, SplitRule


def lacking_classes(
    router: Router,
    classes: Sequence[str],
    rule: SplitRule,
    config: SplitConfig,
    held_out: Collection[str],
) -> Iterator[tuple[str, str]]:
    """Each such split with its message. The `held_out` ones come from files of their own."""
    for split, counts, weights in zip(SPLITS, router.counts, router.weights, strict=True):
        wanted = split == "train" or split in held_out or getattr(config, split) > 0
        if not wanted or weights.all():
            continue
        code = int(weights.argmin())
        if counts[code]:
            cause = "all its rows have weight 0"
        elif split in held_out:
            cause = "its file holds none"
        elif split == "train" and config.negative_rate < 1 and rule.key is None:
            cause = "split.negative_rate is too low"
        else:
            cause = _why_missed(rule, router.counts[:, code].sum())
        yield split, f"the {split} split has no row of class {classes[code]!r}: {cause}"


def _why_missed(rule: SplitRule, class_rows: int) -> str:
    if rule.method == "time":
        return f"none falls in its span of {rule.key!r}{', less the gap' if rule.gap else ''}"
    if rule.method == "group":
        return f"too few groups of {rule.key!r} hold that class"
    return f"the data has only {class_rows}" if class_rows else "the data has only one class"
