"""Learners that see each row once: FTRL-Proximal, and lazy SGD and FoBoS."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
