"""Two-class logistic regression on all rows at once: the search over C, and refinement."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
