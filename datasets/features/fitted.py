"""An alias: pickles made by release 0.1.0 look for these classes here."""

from lassoflow.datasets.features.featurizer import FittedFeaturizer, Match, Vocabulary

__all__ = ["FittedFeaturizer", "Match", "Vocabulary"]
