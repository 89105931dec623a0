"""Solvers for sparse linear models, and their scikit-learn estimators."""

import lazy_loader

# Names load on first use (see __init__.pyi), so that commands start without scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
