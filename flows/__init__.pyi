from . import pipeline as pipeline
from . import preflight as preflight
from .online import update_online as update_online
from .scoring import score_batch as score_batch
from .training import backtest_l1 as backtest_l1
from .training import select_features as select_features
from .training import train_l1 as train_l1
