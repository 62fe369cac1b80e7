"""Reading frames by index, and in sequence."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._selection import Selection
from .._sources import Source
from .._substitutes import failing_as, warn_if_truncated
from .._video import VideoDecoder
from .bridge import bridged


class DECORDError(RuntimeError):
    """A file that cannot be opened, or a frame that is damaged."""


def cpu(dev_id: int = 0) -> str:
    """The `ctx` for frames on the CPU."""
    return "cpu"


def gpu(dev_id: int = 0) -> str:
    """The `ctx` for frames on this CUDA device."""
    return f"cuda:{dev_id}"


class VideoReader:
    """An open video.

    Args:
        uri: A path, a URL, a file's bytes, or a binary file object, which is read at once.
        ctx: `cpu()` or `gpu(n)`.
        width: If it is positive, frames are resized to this width.
        height: If it is positive, frames are resized to this height.
        num_threads: Has no effect; `framestride.set_num_threads` sets them for the process.
        fault_tol: Has no effect. A damaged frame is an error, and never another frame.
    """

    def __init__(
        self,
        uri: Source,
        ctx: str = "cpu",
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        with failing_as(DECORDError):
            self._video = VideoDecoder(
                uri.read(-1) if hasattr(uri, "read") else uri,
                device=ctx,
                allow_truncated=True,
                tone_map=False,
                dimension_order="NHWC",
            )
        own = self._video.metadata
        warn_if_truncated(own.is_truncated)
        size = (height if height > 0 else own.height, width if width > 0 else own.width)
        self._size = None if size == (own.height, own.width) else size
        self._position = 0

    def __len__(self) -> int:
        return len(self._video)

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        """One frame, from which `next` then continues; or a slice of frames."""
        if isinstance(key, slice):
            return self.get_batch(range(len(self))[key])
        with failing_as(DECORDError):
            frame = self._video.get_frame_at(key, size=self._size)
        self._position = frame.index + 1
        return bridged(frame.data)

    def get_batch(self, indices: Iterable[SupportsIndex | float]) -> Any:
        """These frames, in this order. A fractional index is truncated."""
        with failing_as(DECORDError):
            return bridged(self._video.get_frames_at(map(int, indices), size=self._size).data)

    def next(self) -> Any:
        """The frame at the reader's position, which then advances."""
        if self._position >= len(self):
            raise StopIteration
        return self[self._position]

    def seek_accurate(self, pos: SupportsIndex) -> None:
        """Makes `next` give this frame."""
        if not 0 <= operator.index(pos) < len(self):
            raise IndexError(f"frame {pos} is out of range: the video has {len(self)} frames")
        self._position = operator.index(pos)

    seek = seek_accurate

    def skip_frames(self, num: int = 1) -> None:
        """Advances the reader's position, and decodes nothing."""
        if num < 1:
            raise ValueError(f"num must be at least 1, not {num}")
        self._position += num

    def get_avg_fps(self) -> float:
        """The average frame rate."""
        return self._video.metadata.average_fps

    def get_key_indices(self) -> list[int]:
        """The indices of the key frames."""
        return self._video.get_indices(Selection.key_frames())

    def get_frame_timestamp(self, idx: ArrayLike) -> NDArray[np.float32]:
        """The start and end of each frame, in seconds from the first frame, as `[..., 2]`."""
        every = range(len(self))
        indices = [every[index] for index in np.asarray(idx, np.int64).flat]
        return np.array(self._video._video.times(indices), np.float32).reshape(*np.shape(idx), 2)
