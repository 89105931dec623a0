"""The sizes that readers work in, and those that they refuse. See docs/data.md."""

MIB = 1 << 20

BATCH_BYTES = 4 * MIB
BATCH_ROWS = 65_536
SAMPLE_BYTES = MIB
LARGE_SOURCE_BYTES = 64 * MIB  # as stored
TASK_BYTES = 16 * MIB  # of a Parquet file's row groups, uncompressed

MAX_ROW_BYTES = 64 * MIB
MAX_COLUMNS = 100_000
MAX_RAW_FILE_BYTES = 256 * MIB
MAX_JSON_DOCUMENT_BYTES = 256 * MIB
MAX_JSON_DEPTH = 32
MAX_BATCH_NAME_BYTES = 512 * MIB

# Small files may compress as well as they like: the ratio counts only past this much output.
EXPANSION_GRACE_BYTES = 256 * MIB
MAX_EXPANSION = 1000


def batch_bytes(n_columns: int) -> int:
    """Each column of each batch costs some Python, so a wide table's batches are larger."""
    return BATCH_BYTES * min(1 + n_columns // 2000, 8)
