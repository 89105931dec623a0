from .ftrl import FTRLSettings as FTRLSettings
from .ftrl import FTRLState as FTRLState
from .ftrl import FTRLTrace as FTRLTrace
from .lazy import LazySettings as LazySettings
from .lazy import LazyState as LazyState
from .plot import plot_trace as plot_trace
from .state import OnlineState as OnlineState
