"""The settings of online learning."""

from lassoflow.configs.section import Section


class OnlineConfig(Section):
    """The learner that `lassoflow update` feeds."""
