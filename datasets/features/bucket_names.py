"""An alias: pickles made by release 0.1.0 look for this class here."""

from lassoflow.datasets.features.names import BucketNames

__all__ = ["BucketNames"]
