"""Notices test and validation files that lie among the training files."""

import os
from collections.abc import Sequence

from lassoflow.configs.data import DataConfig, paths_of
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import redact
from lassoflow.datasets.readers.columns import words_of
from lassoflow.datasets.readers.streams import DataFile

_SETTING_OF_WORD = {
    **dict.fromkeys(["test", "testing", "testset", "testdata", "holdout", "heldout"], "test"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "validation"),
}
_TRAINING_WORDS = {"train", "training", "trainset", "traindata"}


def refuse_held_out(files: Sequence[DataFile], config: DataConfig) -> None:
    """Refuse training files that are named like test data, unless the user listed them."""
    named = {_full(redact(path)) for path in paths_of(config.path or ())}
    has_training = any(_TRAINING_WORDS.intersection(words_of(str(f.relative))) for f in files)
    found = [
        (file, split)
        for file in files
        if (split := _split_of(file, has_training)) and _full(file.name) not in named
    ]
    if not 0 < len(found) < len(files):
        return
    file, split = min(found, key=lambda pair: pair[1])
    name, setting, depth = file.name, *split
    place = name.rsplit("/", depth)[0]
    unpack = "unpack the archive, and " if ".zip/" in name.lower() else ""
    raise InputError(
        f"{name} looks like {setting} data, but lies among the training files; {unpack}hold it "
        f"out with --set data.{setting}={place}, or name it in the list data.path to train on it"
    )


def _split_of(file: DataFile, has_training: bool) -> tuple[str, int] | None:
    """The setting that a file's path suggests, and how many levels above the file it does."""
    if file.table_version is not None:
        return None
    for depth, part in reversed([*enumerate(reversed(file.relative.parts))]):
        words = words_of(part)
        if _TRAINING_WORDS.intersection(words):
            continue
        # With no "train" beside it, the word may be a subject, as in group=test or dev_salaries.
        if not has_training:
            stem = [] if "=" in part else words_of(part.partition(".")[0])
            words = stem if len(stem) == 1 else [w for w in words if stem and w == "test"]
        if word := next((word for word in words if word in _SETTING_OF_WORD), None):
            return _SETTING_OF_WORD[word], depth
    return ("test", 0) if file.suffix == ".t" else None  # as LIBSVM's data sets name theirs


def _full(name: str) -> str:
    return name if "://" in name else os.path.abspath(os.path.expanduser(name))
