from .classifier import BlockProximalClassifier as BlockProximalClassifier
from .path import multinomial_path as multinomial_path
