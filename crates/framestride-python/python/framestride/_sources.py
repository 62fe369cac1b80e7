"""Telling paths from URLs, bytes and file objects."""

import os
import re
from pathlib import Path
from typing import Protocol, TypeAlias


class File(Protocol):
    """A binary file that can seek."""

    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: int, /) -> object: ...


Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | File
Resolved: TypeAlias = str | Path | bytes | File
"""A string here is a URL."""

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def resolve(source: Source) -> Resolved:
    """A path becomes absolute, so that a pickle finds it from any folder."""
    if isinstance(source, str) and _URL.match(source):
        return source
    if isinstance(source, str | os.PathLike):
        return Path(os.fsdecode(source)).absolute()
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "read") and hasattr(source, "seek"):
        return source
    kind = type(source).__name__
    raise TypeError(f"a source is a path, a URL, bytes or a file with read and seek, not {kind}")


def for_pickling(source: Resolved) -> Resolved:
    if not isinstance(source, str | Path | bytes):
        raise TypeError("a decoder of a file object cannot be pickled; give it a path or bytes")
    return source
