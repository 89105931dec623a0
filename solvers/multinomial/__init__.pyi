from .classifier import BlockProximalClassifier as BlockProximalClassifier
from .released import BlockSettings as BlockSettings
from .released import L0Penalty as L0Penalty
from .released import MultinomialFit as MultinomialFit
from .released import MultinomialPath as MultinomialPath
from .released import MultinomialProblem as MultinomialProblem
from .released import multinomial_path as multinomial_path
from .released import solve_multinomial as solve_multinomial
