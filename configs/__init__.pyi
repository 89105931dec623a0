from .data import DataConfig as DataConfig
from .load import load_config as load_config
from .schema import Config as Config
