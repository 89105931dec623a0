"""An update's settings: those that the model remembers, with what the user gives now on top."""

import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.configs.schema import Config
from lassoflow.datasets.readers import canonical_labels
from lassoflow.datasets.readers.columns import folded
from lassoflow.models.model import Origin
from lassoflow.solvers.errors import InputError
from lassoflow.tasks.online.folder import OnlineFolder
from lassoflow.tasks.online.lanes import learner_settings
from lassoflow.tasks.online.stream import Setup


def continued(config: Config, folder: OnlineFolder) -> Config:
    """Refuses settings that the saved state cannot follow."""
    if folder.state is not None:
        setup = Setup.read(folder.state)
        given = config.online.model_dump(exclude_unset=True)
        online = setup.online.model_copy(update=given)
        fixed = {
            "online.learner": (setup.online.learner, online.learner),
            "online.l1": (list(setup.online.l1s), list(online.l1s)),
            "online.fit_intercept": (setup.online.fit_intercept, online.fit_intercept),
        }
        for key, (was, now) in fixed.items():
            if was != now:
                raise _cannot_change(f"{key} from {was} to {now}")
        if config.features.model_fields_set and config.features != setup.features:
            raise _cannot_change("its features settings")
        check_labelling(config.data, setup.origin)
        folder.check_own()
        config = config.model_copy(update={"online": online, "features": setup.features})
    learner_settings(config.online)
    return config


def check_labelling(data: DataConfig, origin: Origin) -> None:
    """What `data` says of labels and weights must be what the model has learned by."""
    layout, rule = origin.layout, origin.label_rule
    roles = [("label", data.label, layout.label), ("weight", data.weight, layout.weight)]
    for role, given, known in roles:
        if given is None or (role == "label" and not layout.label):
            continue
        places = [at for at, name in enumerate(layout.columns) if name == known]
        spellings = [known or "", *places, *(at - len(layout.columns) for at in places)]
        if str(given) not in map(str, spellings) and folded(str(given)) != folded(known or ""):
            raise _cannot_change(f"its {role} column from {known!r} to {given!r}")
    if data.threshold not in (None, rule.threshold):
        raise _cannot_change(f"data.threshold from {rule.threshold} to {data.threshold}")
    if data.positive is not None and canonical(data.positive).lower() != rule.classes[1].lower():
        raise _cannot_change(f"its positive label from {rule.classes[1]!r} to {data.positive!r}")


def canonical(label: str) -> str:
    return canonical_labels(pa.array([label]))[0].as_py() or ""


def _cannot_change(what: str) -> InputError:
    return InputError(f"a model that has learned cannot change {what}; name a new --model folder")
