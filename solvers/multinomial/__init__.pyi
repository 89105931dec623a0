from .classifier import BlockProximalClassifier as BlockProximalClassifier
from .path import MultinomialPath as MultinomialPath
from .path import multinomial_path as multinomial_path
from .problem import MultinomialProblem as MultinomialProblem
from .solver import BlockSettings as BlockSettings
from .solver import L0Penalty as L0Penalty
from .solver import MultinomialFit as MultinomialFit
from .solver import solve_multinomial as solve_multinomial
