"""What a batch holds, and the record of how a data set was read."""

from pydantic import Field

from lassoflow.configs.data import Format
from lassoflow.core.storage import Value

# A file with a column of this prefix is refused, so these names never clash with a user's.
RESERVED_PREFIX = "__lassoflow_"
LABEL = RESERVED_PREFIX + "label"  # string; null where missing
WEIGHT = RESERVED_PREFIX + "weight"  # float64
IDS = RESERVED_PREFIX + "ids"  # list<uint64>, each at most once in a row
VALUES = RESERVED_PREFIX + "values"  # list<float32>, or float64 if need be; aligned with IDS
NAMES = RESERVED_PREFIX + "names"  # list<string>, aligned with IDS; Vowpal Wabbit only
PATH = RESERVED_PREFIX + "path"  # string; of a raw file, if it is asked for
DAY = (
    RESERVED_PREFIX + "day"
)  # date32; that of the file's path, if it is asked for and all have one
# float64; of an ingested row. Splits are cut by it, and rows that share one are not independent.
PLACE = RESERVED_PREFIX + "place"

CONTENT = "content"  # binary; the one column of a folder of raw files

SPARSE_FORMATS = ("svmlight", "npz", "vw")


class Dialect(Value):
    """How a delimited file was written. Batches look the same whatever it was."""

    delimiter: str = ","
    quoted: bool = True
    backslash_escapes: bool = False
    padded: bool = False
    decimal: str | None = None


class Profile(Value):
    """A summary of a column's first cells: their range, their categories or their lengths."""

    numbers: tuple[float, float] | None = None
    spread: float = 0.0
    """The distance from the numbers' first decile to their last."""
    categories: tuple[int, ...] = ()
    """Checksums, so that a model holds no value that it does not use."""
    lengths: tuple[int, int] | None = None


class Layout(Value):
    """How a data set was read. Stored in the model, so that later files are read alike."""

    format: Format
    columns: tuple[str, ...] = ()
    """A table's columns in file order, with the label and weight columns."""
    label: str | None = None
    weight: str | None = None
    header: bool = True
    encoding: str | None = None
    dialect: Dialect | None = None
    profiles: dict[str, Profile] = Field(default_factory=dict)
    text_labels: bool = False
    """Whether a format that has types gave the labels as text."""
    exact_labels: bool = False
    """Whether labels are taken as they are written."""
    durations_in_seconds: bool = False
    """Whether durations are read as seconds. Release 0.1.0 read them in each file's unit."""
    times_as_written: bool = False
    """Whether Parquet's periods, intervals and times of day are read as a CSV file has them."""
    binary_columns: tuple[str, ...] = ()
    """The columns that held bytes and not text."""
    category_columns: tuple[str, ...] = ()
    """The columns whose type in the source is categorical."""

    @property
    def is_sparse(self) -> bool:
        """Whether batches hold IDS and VALUES rather than table columns."""
        return self.format in SPARSE_FORMATS

    @property
    def feature_columns(self) -> list[str]:
        """The columns apart from the label and the weight."""
        return [name for name in self.columns if name not in (self.label, self.weight)]
