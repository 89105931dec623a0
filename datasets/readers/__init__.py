"""Readers that turn people's files into Arrow batches of labelled rows."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
