from .classifiers import FTRLClassifier as FTRLClassifier
from .classifiers import LazySGDClassifier as LazySGDClassifier
from .ftrl import FTRLSettings as FTRLSettings
from .ftrl import FTRLState as FTRLState
from .ftrl import FTRLTrace as FTRLTrace
from .lazy import LazySettings as LazySettings
from .lazy import LazyState as LazyState
from .state import OnlineState as OnlineState
