"""How columns become features."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, field_validator, model_validator

from lassoflow.configs.section import Section

Kind = Literal["numeric", "categorical", "date", "text", "url", "bytes", "vector", "tags", "ignore"]
DatePart = Literal["year", "month", "day", "weekday", "hour", "date"]
Direction = Literal["increasing", "decreasing"]
Weighting = Literal["binary", "count", "tfidf", "sublinear"]
IDF_WEIGHTINGS = "tfidf", "sublinear"

LONGEST_NGRAM = 8
MOST_FEATURES = 2**27


def _as_range(value: Any) -> Any:
    return (value, value) if isinstance(value, int) else value


def _as_name(value: Any) -> Any:
    """YAML reads the name of a headerless column, such as 3, as a number."""
    return str(value) if isinstance(value, int) else value


ColumnName = Annotated[str, BeforeValidator(_as_name)]
NgramRange = Annotated[tuple[int, int], BeforeValidator(_as_range)]

_NGRAM_OPTIONS = {"weighting", "normalize", "min_count", "max_features"}
OPTIONS_BY_KIND: dict[str, set[str]] = {
    "numeric": {"scaled", "bins", "edges", "special", "monotone"},
    "categorical": {"min_count", "max_features"},
    "date": {"parts", "day_first"},
    "text": {"words", "chars", "lowercase", *_NGRAM_OPTIONS},
    "url": {"words", "chars", "lowercase", *_NGRAM_OPTIONS},
    "bytes": {"bytes", "max_bytes", *_NGRAM_OPTIONS},
    "vector": {"min_count", "max_features"},
    "tags": {"min_count", "max_features"},
    "ignore": set(),
}


class ColumnConfig(Section):
    """One column's kind and options. A bare word, such as `text`, sets the kind alone."""

    kind: Kind | None = None
    """Inferred from the training rows when unset."""
    scaled: bool | None = None
    """numeric: give the standardised value. Default: `features.scaled`; with `edges`, false."""
    bins: int | None = Field(default=None, ge=0, le=1024)
    """numeric: quantile bins, 0 for none. Default: 16 from 1,000 training rows up, else 0."""
    edges: Annotated[tuple[FiniteFloat, ...], Field(min_length=1, max_length=1023)] | None = None
    """numeric: the only places at which it is cut. A number at an edge lies in the upper range."""
    special: Annotated[tuple[FiniteFloat, ...], Field(max_length=48)] | None = None
    """numeric: codes such as -999 that are no quantities. Default: found in the data."""
    monotone: Direction | None = None
    """numeric: the prediction may only be `increasing`, or only `decreasing`, in this number."""
    parts: tuple[DatePart, ...] | None = Field(default=None, min_length=1)
    """date: the parts to one-hot encode. Default: all but `date`, or those that recur and help."""
    day_first: bool | None = None
    """date: whether 01/02/2024 is in February. Default: decided by the data."""
    words: NgramRange | None = None
    """text, url: shortest and longest word n-gram, 0 for none. Default: [1, 2]; url: 1."""
    chars: NgramRange | None = None
    """text, url: shortest and longest character n-gram. Default: none; url: [3, 5]."""
    bytes: NgramRange | None = None
    """bytes: shortest and longest byte n-gram. Default: 4."""
    max_bytes: int | None = Field(default=None, ge=1)
    """bytes: read this much of each value. Default: 8 MiB."""
    lowercase: bool | None = None
    """text, url: ignore letter case. Default: true."""
    weighting: Weighting | None = None
    """n-grams: binary, count, tfidf or sublinear. Default: binary; see `discover.weighting`."""
    normalize: bool | None = None
    """n-grams: scale each row to unit length. The model then keeps the whole vocabulary."""
    min_count: int | None = Field(default=None, ge=1)
    """Overrides `features.min_count` for this column."""
    max_features: int | None = Field(default=None, ge=1, le=MOST_FEATURES)
    """Keep this many of the most frequent features. Default: all; bytes: 100,000."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_kind(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @field_validator("words", "chars", "bytes")
    @classmethod
    def _check_range(cls, lengths: tuple[int, int] | None) -> tuple[int, int] | None:
        if lengths and lengths != (0, 0) and not 1 <= lengths[0] <= lengths[1] <= LONGEST_NGRAM:
            raise ValueError(f"give [shortest, longest], each from 1 to {LONGEST_NGRAM}")
        return lengths

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.kind and (stray := self.options() - OPTIONS_BY_KIND[self.kind]):
            raise ValueError(f"{min(stray)} does not apply to a column of kind {self.kind}")
        if self.edges and self.bins is not None:
            raise ValueError("give either bins or edges")
        return self

    def options(self) -> set[str]:
        """The names of the options that are set."""
        return set(self.model_dump(exclude_none=True)) - {"kind"}


class FeaturesConfig(Section):
    """Which features to build. With no settings, every column is used as its kind suggests."""

    columns: dict[ColumnName, ColumnConfig] = Field(default_factory=dict)
    """Kinds and options by column name."""
    other_columns: Literal["infer", "ignore"] = "infer"
    """`infer` or `ignore` the columns that neither `columns` nor `crosses` names."""
    crosses: tuple[Annotated[tuple[ColumnName, ...], Field(min_length=2)], ...] = ()
    """Lists of columns whose combined values become features. `when.hour` is a date's part."""
    scaled: bool = True
    """Give each number a slope. Without one, its effect is level between its steps."""
    min_count: int | None = Field(default=None, ge=1)
    """Drop features seen in fewer training rows. Default: 2 for n-grams and IDs, else 1."""
    hashing: int | None = Field(default=None, ge=1, le=26)
    """Hash each column and cross into 2**hashing buckets. Default: an exact vocabulary."""
    keep_leaks: bool = False
    """Use the columns, words and sparse features that give the label away."""
    mask_personal: bool = True
    """Mask e-mail and IP addresses, and phone and card numbers, in the names of features."""
