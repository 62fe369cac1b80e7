"""Recognising whether a source is a path, a URL, bytes or a file object."""

import io
import os
import re
import stat
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeAlias
from weakref import WeakValueDictionary


class File(Protocol):
    """A binary file that can seek."""

    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: int, /) -> object: ...


_LOCKS: WeakValueDictionary[tuple[int, int], threading.Lock] = WeakValueDictionary()
"""A lock for each process and file object, because decoders of one object share its position."""


class PositionalFile:
    """Reads a file object by position, for the native module."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._lock = _LOCKS.setdefault((os.getpid(), id(file)), threading.Lock())
        # A file that was opened before a fork shares its position with the other processes. Plain
        # files are therefore read with `pread`. A subclass or a wrapper is not, because it may
        # transform the bytes.
        raw = file.raw if type(file) is io.BufferedReader else file
        is_plain = type(raw) is io.FileIO and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
        self._plain = raw if is_plain and isinstance(raw, io.FileIO) else None

    def read_at(self, size: int, position: int) -> bytes:
        if self._plain is not None:
            return os.pread(self._plain.fileno(), size, position)
        with self._lock:
            self._file.seek(position, os.SEEK_SET)
            return self._file.read(size)

    def size(self) -> object:
        if self._plain is not None:
            return os.fstat(self._plain.fileno()).st_size
        with self._lock:
            end = self._file.seek(0, os.SEEK_END)
            # The `seek` of `mmap` and some other classes returns None.
            return self._file.tell() if end is None and hasattr(self._file, "tell") else end


Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | File
VideoSource: TypeAlias = Source | Sequence[Source]
"""A list of sources, or the path of a folder, is an image sequence with one image to a frame."""
Resolved: TypeAlias = str | Path | bytes | PositionalFile | tuple["Resolved", ...]
"""A string here is a URL."""

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def resolve(source: VideoSource | PositionalFile) -> Resolved:
    """A path becomes absolute, so that an unpickled decoder finds it from any directory."""
    if isinstance(source, PositionalFile):
        return source
    if isinstance(source, str) and _URL.match(source):
        return source
    if isinstance(source, str | os.PathLike):
        return Path(os.fsdecode(source)).absolute()
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "read") and hasattr(source, "seek"):
        return PositionalFile(source)
    if isinstance(source, list | tuple):
        return tuple(map(resolve, source))
    kind = type(source).__name__
    raise TypeError(f"a source is a path, a URL, bytes or a file with read and seek, not {kind}")


def for_pickling(source: Resolved) -> Resolved:
    if isinstance(source, tuple):
        return tuple(map(for_pickling, source))
    if not isinstance(source, str | Path | bytes):
        raise TypeError("a decoder of a file object cannot be pickled; give it a path or bytes")
    return source
