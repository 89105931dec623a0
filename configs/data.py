"""Where the data is, how to read it, and how its rows are split."""

from os import PathLike, fspath
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from lassoflow.configs.features import ColumnName
from lassoflow.configs.section import Section
from lassoflow.solvers.family import FamilyName

Format = Literal["svmlight", "csv", "parquet", "jsonl", "npz", "vw", "files"]

Location = str | tuple[str, ...]
"""A file, folder, glob or fsspec URL, or several that are read as one data set."""

READING_SETTINGS = (
    *("path", "query", "version", "sheet", "format"),
    *("delimiter", "encoding", "header", "quoted", "decimal"),
)
_FORMAT_ALIASES = {"libsvm": "svmlight", "tsv": "csv", "json": "jsonl", "ndjson": "jsonl"}
_ALWAYS_DETECTED = ("delta", "sql", "xlsx")
_DELIMITER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}


def paths_of(location: Location) -> tuple[str, ...]:
    return (location,) if isinstance(location, str) else location


class DataConfig(Section):
    r"""The input files. Whatever is left unset is detected from their content.

    Examples
    --------
    >>> DataConfig(path="clicks.tsv", delimiter="tab").delimiter
    '\t'
    """

    path: Location | None = None
    """The training data: a file, folder, glob or fsspec URL, or a list of them."""
    validation: Location | None = None
    """Validation data, instead of a share of `path`."""
    test: Location | None = None
    """Test data, instead of a share of `path`."""
    query: str | None = None
    """An SQL query to run on the database whose URL is `path`. It may hold `{date}`."""
    version: int | None = Field(default=None, ge=0)
    """The version of the Delta table to train on. Default: the newest."""
    sheet: ColumnName | None = None
    """The sheet of an `.xlsx` workbook, if it has several."""
    format: Format | None = None
    """The format. `csv` covers every delimiter; `files` is a folder of raw files per class."""
    label: str | int | None = None
    """The label column's name, or its position from 0."""
    family: FamilyName | None = None
    """`logistic` for classes; `gaussian`, `poisson`, `gamma` or `tweedie`. Default: detected."""
    power: float | None = Field(default=None, gt=1, lt=2)
    """The power of the family `tweedie`. Default: 1.5."""
    exposure: str | int | None = None
    """The name or position of a column, such as years insured, that scales the expected value."""
    positive: str | None = None
    """The label that counts as positive; all others are negative."""
    threshold: float | None = Field(default=None, allow_inf_nan=False)
    """Labels above this number are positive, and the rest negative."""
    merge_labels: bool | None = None
    """Whether labels such as `Ham` and `ham` are one class. Default: a guess."""
    weight: str | int | None = None
    """The name or position of a column of row weights."""
    delimiter: str | None = None
    """One character, or `tab` or `space`."""
    encoding: str | None = None
    """A text encoding that Python knows, such as `utf-8` or `cp1251`."""
    header: bool | None = None
    """Whether a delimited file names its columns."""
    quoted: bool | None = None
    """Whether double quotes enclose cells (true) or are ordinary characters (false)."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers in a delimited file."""
    on_bad_rows: Literal["error", "skip"] = "error"
    """`error` stops at the first malformed row; `skip` sets such rows aside."""
    max_bad_share: float = Field(default=0.01, ge=0, le=1)
    """With `on_bad_rows: skip`, fail when more than this share of rows is malformed."""

    @property
    def asks_for_classes(self) -> bool:
        return self.family == "logistic" or self.positive is not None or self.threshold is not None

    @property
    def asks_for_numbers(self) -> bool:
        return self.family not in (None, "logistic") or self.exposure is not None

    def for_scoring(self) -> "DataConfig":
        """Only where the rows are and how to read them: a model knows its own label and weight."""
        return DataConfig(**{name: getattr(self, name) for name in READING_SETTINGS})

    @field_validator("path", "validation", "test", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        if value is None:
            return None
        given = value if isinstance(value, list | tuple) else [value]
        if not given or not all(isinstance(p, str | PathLike) or type(p) is int for p in given):
            raise ValueError("give a path, or a list of paths")
        paths = tuple(fspath(p) if isinstance(p, PathLike) else str(p) for p in given)
        return paths if len(paths) > 1 else paths[0]

    @field_validator("label", "weight", "exposure", mode="before")
    @classmethod
    def _not_a_yaml_boolean(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("YAML read this column name as true or false; put it in quotes")
        return value

    @field_validator("positive", mode="before")
    @classmethod
    def _label_as_text(cls, value: object) -> object:
        return str(value).lower() if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.positive is not None and self.threshold is not None:
            raise ValueError("set either positive or threshold, not both")
        if self.asks_for_classes and self.asks_for_numbers:
            raise ValueError(
                "positive, threshold and the family logistic ask for classes, but exposure "
                "and the other families ask for a number"
            )
        if self.power is not None and self.family != "tweedie":
            raise ValueError("power needs the family tweedie")
        return self

    @field_validator("format", mode="before")
    @classmethod
    def _known_format(cls, value: object) -> object:
        if isinstance(value, str):
            name = value.lower()
            return None if name in _ALWAYS_DETECTED else _FORMAT_ALIASES.get(name, name)
        return value

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = _DELIMITER_NAMES.get(value.lower(), value)
        if len(value) != 1 or not value.isascii() or value in '"\r\n':
            raise ValueError("give one ASCII character other than a quote, or `tab` or `space`")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError(f"{value!r} is not a known text encoding") from None
        return value


class SplitConfig(Section):
    """Unless a setting says how, rows are split by their dates or groups, or else at random."""

    validation: float = Field(default=0.15, ge=0, lt=1)
    """The share of rows for validation, unless `data.validation` is set."""
    test: float = Field(default=0.15, ge=0, lt=1)
    """The share of rows for the test figures, unless `data.test` is set."""
    group: ColumnName | None = None
    """Keep rows that share this column's value in the same split."""
    time: ColumnName | None = None
    """Train on the earliest rows by this date or number column, and test on the latest."""
    random: bool = False
    """Split the rows at random, whatever dates or groups they have."""
    gap: float = Field(default=0, ge=0, allow_inf_nan=False)
    """Drop rows this close before each later split: days for dates, else the column's units."""
    negative_rate: float = Field(default=1, gt=0, le=1)
    """Keep this share of negative training rows, weighted up so that probabilities stay right."""
    folds: int | None = Field(default=None, ge=0, le=50)
    """The number of folds, or 0 for one split. Default: 5 on small data, else 0."""
    repeats: int = Field(default=2, ge=1, le=50)
    """How many times the folds are drawn."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no rows for training")
        if (self.group is not None) + (self.time is not None) + self.random > 1:
            raise ValueError("set only one of group, time and random")
        if self.folds == 1:
            raise ValueError("folds must be 0, or at least 2")
        if self.folds and self.negative_rate < 1:
            raise ValueError("set folds or negative_rate, not both")
        if self.gap and self.time is None:
            raise ValueError("gap needs a time column")
        return self
