"""The pieces of our on-disk formats: a versioned JSON description, and checksummed files."""

import json
import uuid
from pathlib import Path
from typing import ClassVar, Self

import pyarrow as pa
import xxhash
from pydantic import BaseModel, ConfigDict

from lassoflow.solvers.errors import InputError


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged; restore it, or delete {path.parent} and make it again"
    )


class Manifest(BaseModel):
    """Describes a folder. It is written last, so a folder that has one is complete."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    FILE: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def write(self, folder: Path) -> None:
        content = {"format_version": self.VERSION, **self.model_dump(mode="json")}
        write_checked(Path(folder, self.FILE), json.dumps(content, separators=(",", ":")).encode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = Path(folder, cls.FILE)
        try:
            content = json.loads(path.read_bytes())
            version = content.pop("format_version")
            if version <= cls.VERSION:
                return cls.model_validate(content)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise damaged(path) from None
        raise InputError(
            f"{path} has format version {version}, and this lassoflow reads up to "
            f"{cls.VERSION}; upgrade lassoflow"
        )


def write_checked(path: Path, *chunks: bytes | memoryview | pa.Buffer) -> str:
    """Replace the file in one step, which spares whoever has it mapped. Returns its checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    digest = xxhash.xxh3_64()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return digest.hexdigest()


def mapped(path: Path) -> pa.Buffer:
    """A read-only map that holds no file descriptor, so that thousands can be open."""
    try:
        with pa.memory_map(str(path)) as file:
            return file.read_buffer()
    except FileNotFoundError:
        raise damaged(path) from None


def read_checked(path: Path, checksum: str) -> pa.Buffer:
    content = mapped(path)
    if xxhash.xxh3_64_hexdigest(content) != checksum:
        raise damaged(path)
    return content
