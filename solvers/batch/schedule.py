"""Which lanes share their passes, and where those that run later start."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from lassoflow.solvers.batch.lane import Lane

# Of fewer values, neighbours tend to lie too far apart to tell where one between them ends.
_FEWEST_TO_INTERPOLATE = 9


def batches(lanes: list[Lane], width: int, interpolate: bool) -> Iterator[list[Lane]]:
    """Up to `width` lanes at a time. Run each batch before asking for the next."""
    anchors = ascending = sorted(lanes, key=_log_c)
    if interpolate and len(lanes) >= _FEWEST_TO_INTERPOLATE:
        # The path is straightest at its end, so an even count leaves its wider gap there.
        anchors = [*ascending[:-2:2], ascending[-1]]
    between = [lane for lane in ascending if lane not in anchors]
    for first in range(0, len(anchors), width):
        batch = anchors[first : first + width]
        for lane in filter(_is_fresh, batch if first else []):
            lane.start_at(*anchors[first - 1].point())
        yield batch
    for first in range(0, len(between), width):
        batch = between[first : first + width]
        for lane in filter(_is_fresh, batch):
            above = bisect_left(anchors, _log_c(lane), lo=1, key=_log_c)
            _start_between(lane, anchors[above - 1], anchors[above])
        yield batch


def _log_c(lane: Lane) -> float:
    return float(np.log(lane.penalty.C))


def _is_fresh(lane: Lane) -> bool:
    return not lane.objectives and lane.outcome is None


def _start_between(lane: Lane, below: Lane, above: Lane) -> None:
    """On the line through two results, by log C."""
    share = float(np.interp(_log_c(lane), [_log_c(below), _log_c(above)], [0, 1]))
    low_used, low_weights, low_intercept = below.point()
    high_used, high_weights, high_intercept = above.point()
    members, places = np.unique(np.concatenate([low_used, high_used]), return_inverse=True)
    parts = np.concatenate([(1 - share) * low_weights, share * high_weights])
    intercept = (1 - share) * low_intercept + share * high_intercept
    lane.start_at(members, np.bincount(places, parts), intercept)
