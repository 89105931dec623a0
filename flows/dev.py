"""The quick variant of a configuration, which `train-l1/dev` runs."""

from lassoflow.configs.load import load_config
from lassoflow.configs.schema import Config
from lassoflow.tracking.registry.decision import DEV_SUFFIX, registered_name


def as_dev(config: Config, overrides: list[str]) -> Config:
    """With the shipped `dev` settings, bar those overridden. It never touches the real model."""
    overridden = {override.partition("=")[0].strip() for override in overrides}
    quick = load_config("dev").model_dump(exclude_unset=True)
    quick["tracking"] = {"experiment": config.tracking.experiment + DEV_SUFFIX}
    values = config.model_dump(exclude_unset=True)
    for section, settings in quick.items():
        for name, value in settings.items():
            if not overridden & {section, f"{section}.{name}"}:
                values.setdefault(section, {})[name] = value
    values.setdefault("registry", {})["name"] = registered_name(config) + DEV_SUFFIX
    return Config.model_validate(values)
