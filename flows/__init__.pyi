from .training import select_features as select_features
from .training import train_l1 as train_l1
