from .estimators import L1LogisticRegression as L1LogisticRegression
from .estimators import L1LogisticRegressionCV as L1LogisticRegressionCV
from .multinomial import BlockProximalClassifier as BlockProximalClassifier
from .online import FTRLClassifier as FTRLClassifier
from .online import LazySGDClassifier as LazySGDClassifier
from .path import logistic_path as logistic_path
from .selector import L1FeatureSelector as L1FeatureSelector
from .validation import InputError as InputError
