"""Opens a saved featurizer of either kind. Pickles of 0.2.0 look for their classes here."""

from pathlib import Path

from lassoflow.datasets.features.base import Featurizer, FeaturizerManifest
from lassoflow.datasets.features.fitted import FittedFeaturizer, Vocabulary
from lassoflow.datasets.features.stream import StreamFeaturizer

__all__ = ["FittedFeaturizer", "StreamFeaturizer", "Vocabulary", "load_featurizer"]


def load_featurizer(folder: Path) -> Featurizer:
    """The featurizer that `save` wrote in `folder`."""
    fitted = FeaturizerManifest.read(folder).stream_bits is None
    return (FittedFeaturizer if fitted else StreamFeaturizer).open(Path(folder))
