"""One spelling for each label, whichever format and tool wrote it."""

import re
import unicodedata
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,2})?", re.ASCII)


def canonical_labels(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Labels as strings: "+1", "1.0" and 1 all give "1". Blank and NaN give null."""
    try:
        text = pc.cast(column, pa.string())
    except pa.ArrowException:
        raise InputError(f"labels must be numbers or text, not {column.type}") from None
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    encoded = text.dictionary_encode()
    spellings = [_canonical(label) for label in encoded.dictionary.to_pylist()]
    return pa.array(spellings, pa.string()).take(encoded.indices)


def _canonical(label: str) -> str | None:
    label = unicodedata.normalize("NFC", label).strip()
    if label.lower() in ("", "nan"):
        return None
    if label.lower() in ("true", "false"):
        return label.lower()
    if not _NUMBER.fullmatch(signed := label.replace("\N{MINUS SIGN}", "-")):
        return label
    number = Decimal(signed)
    return str(int(number)) if number == int(number) else repr(float(number))
