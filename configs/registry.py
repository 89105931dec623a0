"""The settings of the model registry."""

from lassoflow.configs.section import Section


class RegistryConfig(Section):
    """Where a run registers its champion, and when that takes over."""
