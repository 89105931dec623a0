"""Released names."""

from lassoflow.solvers.binary.refine.driver import Refined, refine
from lassoflow.solvers.binary.search.driver import SearchSettings, search
from lassoflow.solvers.binary.search.state import PathResult, SearchState
from lassoflow.solvers.rows.rowblocks import RowBlocks
from lassoflow.solvers.rows.shard import margins

__all__ = [
    "PathResult",
    "Refined",
    "RowBlocks",
    "SearchSettings",
    "SearchState",
    "margins",
    "refine",
    "search",
]
