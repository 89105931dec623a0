"""Where an update starts: a new learner, another model's weights, or the saved settings."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.configs.data import DataConfig
from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError, Warn, listed
from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.features.hashing import buckets_of
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.features.stream import DEFAULT_BITS, StreamFeaturizer
from lassoflow.datasets.features.usual import Usual
from lassoflow.datasets.numbers import MISSING_WORDS
from lassoflow.datasets.readers.columns import canonical_label, folded
from lassoflow.datasets.readers.layout import LABEL, Layout
from lassoflow.datasets.readers.reader import NoRows
from lassoflow.datasets.source import tracing_cells
from lassoflow.datasets.splits import SPLITS, SplitRule
from lassoflow.datasets.targets.choice import quantity_reason
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.models.load import load_model
from lassoflow.models.model import Constraints, Model, Origin
from lassoflow.training.constraints import about_lengths
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.online.learner import (
    FeatureNamer,
    Lanes,
    OnlineLearner,
    Setup,
    learner_settings,
    remembered,
)
from lassoflow.training.online.ledger import InputFile
from lassoflow.training.online.ranges import with_ranges
from lassoflow.training.settings import UpdateSettings


def starting_model(settings: UpdateSettings, folder: OnlineFolder) -> Model | None:
    """`online.start`, else a model that lies in the folder already."""
    model = load_model(settings.online.start) if settings.online.start else folder.published()
    if model is not None:
        if not _classes_of(model.origin).positive:
            raise InputError(f"online learners take two classes, not the {len(model.classes)} here")
        check_labelling(settings.data, model.origin)
        if ordered := model.origin.constraints.monotone:
            raise _no_order(f"the model to start from is monotone in {listed(sorted(ordered))}")
        if settings.nonnegative and not model.origin.constraints.nonnegative:
            raise InputError("search.nonnegative needs a model to start from that was trained so")
    return model


def _no_order(cause: str) -> InputError:
    """Features of either sign may share a bucket of the hash."""
    return InputError(
        f"online learners keep no column monotone, but {cause}: use `lassoflow train`"
    )


def _classes_of(origin: Origin) -> ClassTarget:
    if not isinstance(origin.target, ClassTarget):
        raise _no_numbers("the model to start from predicts a number")
    return origin.target


def _no_numbers(cause: str, other_way: str = "") -> InputError:
    return InputError(
        f"online learners take two classes, but {cause}: use `lassoflow train`{other_way}"
    )


def begin(
    settings: UpdateSettings, warn: Warn, files: Sequence[InputFile], parent: Model | None
) -> OnlineLearner:
    """A new learner, whose columns and classes come from the first rows or from `parent`."""
    layout = parent.origin.layout if parent else None
    with tracing_cells(file.open(settings.data, layout) for file in files):
        return _begin(settings, warn, files, parent)


def _begin(
    settings: UpdateSettings, warn: Warn, files: Sequence[InputFile], parent: Model | None
) -> OnlineLearner:
    batches = _batches(settings, warn, files, parent.origin.layout if parent else None)
    layout, sample = next(batches, (None, None))
    if layout is None or sample is None:
        raise NoRows(f"{files[0].name if files else 'the data'} has no rows")
    featurizer: Featurizer
    nonnegative = parent.origin.constraints.nonnegative if parent else settings.nonnegative
    if parent is None:
        target = _target(settings, chain([sample], (batch for _, batch in batches)))
        codes = target.encode(sample)
        if (codes >= 0).any():
            sample, codes = sample.filter(codes >= 0), codes[codes >= 0]
        featurizer = StreamFeaturizer.for_rows(sample, settings.features, warn, codes.clip(0))
        featurizer = with_ranges(featurizer, sample, first=True)
        if not featurizer.families:
            raise InputError(f"no column of {files[0].name} gives features; set their kinds")
        namer = FeatureNamer(featurizer)
        lanes = Lanes.start(settings.online, nonnegative, featurizer.n_features)
    else:
        # Columns that the parent does not use may have been left out for good reason.
        others = {"other_columns": "ignore"} if parent.featurizer.families else {}
        asked = settings.features.model_copy(update=others)

        def further() -> Featurizer:
            return with_ranges(StreamFeaturizer.for_rows(sample, asked, warn), sample, first=True)

        namer, coef = _inherited(parent, further, warn)
        target = _classes_of(parent.origin)
        lanes = _lanes_from(settings, parent, coef)
    warn(*about_lengths(namer.featurizer.families if nonnegative else ()))
    # Every row is learned, so the rule has no cuts; it says which columns make a row what it is.
    split_rule = SplitRule(method="hash", seed=0, columns=tuple(layout.feature_columns))
    usual = Usual.of(namer.featurizer.families, Cells(sample), with_values=False)
    target = target.typed(layout.text_labels)
    setup = Setup(
        online=remembered(settings.online),
        features=settings.features,
        origin=Origin(
            layout=layout,
            target=target,
            split_rule=split_rule,
            trained_on=SPLITS,
            usual=usual,
            constraints=Constraints(nonnegative=nonnegative),
        ),
        threshold=parent.threshold if parent else 0.5,
    )
    return OnlineLearner(setup, namer, lanes)


def _batches(
    settings: UpdateSettings, warn: Warn, files: Sequence[InputFile], layout: Layout | None
) -> Iterator[tuple[Layout, pa.Table]]:
    for file in files:
        with suppress(NoRows):
            source = file.open(settings.data, layout)
            for batch in source.batches():
                warn(*source.warnings)
                layout = layout or source.layout
                yield layout, batch


def _target(settings: UpdateSettings, batches: Iterator[pa.Table]) -> ClassTarget:
    """Reads on only until both classes have occurred."""
    data = settings.data
    if data.threshold is not None:
        return ClassTarget.for_labels([], data)
    if settings.online.classes:
        return _given_classes(settings.online.classes, data)
    counts: Counter[str] = Counter()
    positive = canonical_label(data.positive or "").casefold()
    for batch in batches:
        counts.update(batch[LABEL].drop_null().to_pylist())
        real = {label.casefold() for label in counts} - set(MISSING_WORDS)
        if len(real) > 1 and (not positive or positive in real):
            break
    if not counts:
        raise InputError("no row of the data has a label")
    if reason := quantity_reason(counts, data):
        raise _no_numbers(reason, ", or set data.threshold to cut it into two classes")
    target = ClassTarget.for_labels([label for label, _ in counts.most_common()], data)
    if len(target.classes) == 1:
        raise InputError(
            f"the data has only one class so far, {target.classes[0]!r}: "
            "name both with --set 'online.classes=[NEGATIVE, POSITIVE]'"
        )
    if len(target.classes) > 2:
        raise InputError(
            f"online learners take two classes, and the labels are {listed(target.classes)}: "
            "set data.positive or data.threshold, or use `lassoflow train`"
        )
    # Later files may bring further labels.
    return target.model_copy(update={"rest_negative": bool(positive)})


def _given_classes(classes: tuple[str, str], data: DataConfig) -> ClassTarget:
    negative, positive = map(canonical_label, classes)
    if negative == positive or canonical_label(data.positive or positive) != positive:
        raise InputError("online.classes takes two different labels, the positive one second")
    return ClassTarget(
        classes=(negative, positive),
        rest_negative=data.positive is not None,
        missing_words=not {negative.lower(), positive.lower()} & set(MISSING_WORDS),
    )


def _inherited(
    parent: Model, further: Callable[[], Featurizer], warn: Warn
) -> tuple[FeatureNamer, sp.csr_matrix]:
    """The parent's features in a hashed space, where new ones can join them, and its weights."""
    old = parent.featurizer
    if parent.trees:
        warn("an online model is linear: it starts from the weights, without the trees")
    weights = parent.weights[0]
    if isinstance(old, FittedFeaturizer):
        if any(family.normalize for family in old.families):
            warn("the starting model normalizes by its vocabulary, so no new feature can join it")
            return FeatureNamer(old), sp.csr_matrix(parent.weights)
        # Hashed features have no inverse document frequencies, so the weights take them over.
        weights = weights * old.vocabulary.idf
    added, bits = tuple[AnyFamily, ...](), DEFAULT_BITS
    if isinstance(stream := further(), StreamFeaturizer):
        added, bits = stream.families, stream.bits
    titles = {family.title for family in old.families}
    families = [*old.families, *(family for family in added if family.title not in titles)]
    bits = old.bits if isinstance(old, StreamFeaturizer) else bits
    buckets = _buckets(old, bits).astype(np.int64)
    coef = sp.csr_matrix((weights, (np.zeros_like(buckets), buckets)), (1, 1 << bits))
    definitions = old.definitions().replaced(column=buckets)
    return FeatureNamer(StreamFeaturizer(families, bits), definitions), coef


def _lanes_from(settings: UpdateSettings, parent: Model, coef: sp.csr_matrix) -> Lanes:
    nonnegative, intercept = parent.origin.constraints.nonnegative, float(parent.intercepts[0])
    return Lanes.start(settings.online, nonnegative, coef.shape[1], coef, intercept)


def restart(settings: UpdateSettings, folder: OnlineFolder, parent: Model, warn: Warn) -> None:
    """Replace what the learner has learned by `parent`'s weights. Consumed files stay consumed."""
    assert folder.state is not None
    old = OnlineLearner.open(folder.state, settings.online)
    namer, coef = _inherited(parent, lambda: old.namer.featurizer, warn)
    lanes = _lanes_from(settings, parent, coef)
    setup = old.setup.model_copy(update={"threshold": parent.threshold})
    folder.commit(OnlineLearner(setup, namer, lanes, old.ledger, marks=[old.all_marks()]).save)


def _buckets(featurizer: Featurizer, bits: int) -> np.ndarray:
    if isinstance(featurizer, StreamFeaturizer):
        return featurizer.buckets
    assert isinstance(featurizer, FittedFeaturizer)
    vocabulary, buckets = featurizer.vocabulary, np.zeros(featurizer.n_features, np.uint64)
    for index, family in enumerate(featurizer.families):
        keys = vocabulary.key[own := vocabulary.family == index]
        buckets[own] = buckets_of(keys, bits, family.title)
    return buckets


def continued(config: Config, folder: OnlineFolder) -> Config:
    """Refuses settings that the saved state cannot follow."""
    if (data := config.data).asks_for_numbers:
        setting = "data.exposure" if data.family is None else f"data.family={data.family}"
        raise _no_numbers(f"{setting} asks for a number")
    if ordered := [name for name, column in config.features.columns.items() if column.monotone]:
        raise _no_order(f"features.columns.{ordered[0]}.monotone is set")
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
        if config.search.nonnegative and not setup.origin.constraints.nonnegative:
            raise _cannot_change("search.nonnegative from False to True")
        if config.features.model_fields_set and config.features != setup.features:
            raise _cannot_change("its features settings")
        check_labelling(config.data, setup.origin)
        folder.check_own()
        config = config.model_copy(update={"online": online, "features": setup.features})
    learner_settings(config.online, config.search.nonnegative)
    return config


def check_labelling(data: DataConfig, origin: Origin) -> None:
    """What `data` says of labels and weights must be what the model has learned by."""
    layout, target = origin.layout, _classes_of(origin)
    roles = [("label", data.label, layout.label), ("weight", data.weight, layout.weight)]
    for role, given, known in roles:
        if given is None or (role == "label" and not layout.label):
            continue
        places = [at for at, name in enumerate(layout.columns) if name == known]
        spellings = [known or "", *places, *(at - len(layout.columns) for at in places)]
        if str(given) not in map(str, spellings) and folded(str(given)) != folded(known or ""):
            raise _cannot_change(f"its {role} column from {known!r} to {given!r}")
    if data.threshold not in (None, target.threshold):
        raise _cannot_change(f"data.threshold from {target.threshold} to {data.threshold}")
    positive = data.positive and canonical_label(data.positive)
    if positive is not None and positive.lower() != str(target.positive).lower():
        raise _cannot_change(f"its positive label from {target.positive!r} to {data.positive!r}")


def _cannot_change(what: str) -> InputError:
    return InputError(f"a model that has learned cannot change {what}; name a new --model folder")
