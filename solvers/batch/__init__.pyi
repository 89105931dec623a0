from .path_search import SearchSettings as SearchSettings
from .path_search import search as search
from .refinement import Refined as Refined
from .refinement import refine as refine
from .rowblocks import RowBlocks as RowBlocks
from .shard import margins as margins
from .state import PathResult as PathResult
from .state import SearchState as SearchState
