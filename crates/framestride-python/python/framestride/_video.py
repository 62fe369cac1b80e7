"""Reading frames from one video."""

import operator
import os
import reprlib
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Generic, Literal, SupportsFloat, SupportsIndex

from . import _native
from ._arguments import public
from ._frames import Frame, FrameBatch, Parts, Planes, batch_of, only_frame, timing_arrays
from ._indexing import is_list
from ._metadata import PictureMetadata, VideoMetadata
from ._options import (
    FRAME_DEFAULTS,
    INHERITED_DEFAULTS,
    FrameOptions,
    draw_format,
    format_of,
    overridden,
)
from ._selection import Selection, frame_numbers
from ._sources import VideoSource, for_pickling, resolve
from ._tensor_types import DEFAULT_TENSOR_TYPE, Data, check_tensor_type, convert
from ._typing import Unpack
from ._writing import (
    ENCODING_DEFAULTS,
    Destination,
    EncodingOptions,
    encoding_of,
    resolve_destination,
)


class VideoDecoder(Generic[Data]):
    """An open video, whose frames can be read in any order. A read is exact, or it raises.

    It can be shared among threads. A decoder of a path or of bytes can be pickled, and used after
    `fork`.

    Args:
        source: A path, a URL, a file's bytes, or a binary file object that can seek. Or a folder
            or a list of images, which are the frames in the natural order of their paths.
        stream_index: Its index among all the file's streams. The default is the best video stream.
        device: The device of the frames: cpu, vulkan, cuda or hip, with :N for an ordinal.
        tensor_type: The type of the returned frames: `framestride.Tensor`, `torch.Tensor` or
            `numpy.ndarray`. If that library lacks the device, they are copied to the CPU.
        index: A file that `save_index` wrote, which avoids a scan of the stream.
        nvdec: Whether a CUDA device decodes with NVDEC where that is expected to be faster.
            "always" uses NVDEC wherever it can. The frames are the same in any case.
        allow_truncated: Whether a truncated file counts as ending at its last frame.
            Otherwise a request that depends on its end, such as a negative index, is a ValueError.
        fps: The frame rate of a folder or a list of images. The default is 25.
        options: The keywords of `FrameOptions`. The default is RGB at full size, as uint8 in NCHW.

    Each method that gives frames also takes `FrameOptions`, which override the decoder's for that
    call. A `size` that names both sides is the size of the frames, so the decoder's `crop` is not
    applied after it. Any other `size` drops the decoder's `letterbox`.
    """

    @public(FRAME_DEFAULTS)
    def __init__(
        self,
        source: VideoSource,
        *,
        stream_index: int | None = None,
        device: object = "cpu",
        tensor_type: type[Data] = DEFAULT_TENSOR_TYPE,
        index: str | os.PathLike[str] | bytes | None = None,
        nvdec: bool | Literal["always"] = True,
        allow_truncated: bool = False,
        fps: float | None = None,
        **options: Unpack[FrameOptions],
    ) -> None:
        check_tensor_type(tensor_type)
        self._source, self._tensor_type = resolve(source), tensor_type
        self._settings = {
            "device": device,
            "tensor_type": tensor_type,
            "nvdec": nvdec,
            "allow_truncated": allow_truncated,
            "fps": fps,
        }
        self._options = options
        frame_format = format_of(options)
        self._video = _native.Video(
            self._source, stream_index, index, nvdec, allow_truncated, device, fps
        )
        self._video.check_format(frame_format)
        self.metadata = VideoMetadata(**self._video.metadata())

    def __getstate__(self) -> dict[str, Any]:
        stream = {"stream_index": self.metadata.stream_index, "index": self._video.index_bytes()}
        return {"source": for_pickling(self._source), **stream, **self._settings, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        VideoDecoder.__init__(self, **state)

    def __len__(self) -> int:
        return self.metadata.num_frames

    def __getitem__(self, key: SupportsIndex | slice | Iterable[SupportsIndex]) -> Data:
        """The pixels of one frame, or of a slice or a list of them."""
        if isinstance(key, slice):
            start, stop, step = map(_clamped, (key.start, key.stop, key.step))
            return self.get_frames(Selection.slice(start, stop, 1 if step is None else step)).data
        given: Any = key
        # NumPy and PyTorch take a tuple as an index for each axis, and bools as a mask.
        if is_list(given) and not isinstance(given, tuple):
            listed = given.tolist() if hasattr(given, "tolist") else given
            if not any(isinstance(index, bool) for index in listed):
                return self.get_frames_at(listed).data
        elif hasattr(given, "__index__"):
            return self.get_frame_at(given).data
        wanted = "an integer, a slice or a list of integers"
        raise TypeError(f"a decoder's index is {wanted}, not {reprlib.repr(key)}")

    def __iter__(self) -> Iterator[Data]:
        return (batch[0].data for batch in self.stream())

    @public(INHERITED_DEFAULTS)
    def get_frames(self, selection: Selection, **options: Unpack[FrameOptions]) -> FrameBatch[Data]:
        """The frames or the clips of any selection."""
        return batch_of(self._frames(selection, options), self._tensor_type)

    @public(INHERITED_DEFAULTS)
    def get_frame_at(self, index: SupportsIndex, **options: Unpack[FrameOptions]) -> Frame[Data]:
        """One frame. A negative index counts from the end."""
        return only_frame(self._frames(self._at([index]), options), self._tensor_type)

    @public(INHERITED_DEFAULTS)
    def get_frames_at(
        self, indices: Iterable[SupportsIndex], **options: Unpack[FrameOptions]
    ) -> FrameBatch[Data]:
        """These frames, in this order and with any repeats."""
        return self.get_frames(self._at(indices), **options)

    @public(INHERITED_DEFAULTS)
    def get_frames_in_range(
        self, start: int, stop: int, step: int = 1, **options: Unpack[FrameOptions]
    ) -> FrameBatch[Data]:
        """The frames of `[start:stop:step]`."""
        return self.get_frames(Selection.slice(start, stop, step), **options)

    @public(INHERITED_DEFAULTS)
    def get_frame_played_at(self, seconds: float, **options: Unpack[FrameOptions]) -> Frame[Data]:
        """The frame that is displayed at a time, which counts from the first frame."""
        return only_frame(self._frames(Selection.times([seconds]), options), self._tensor_type)

    @public(INHERITED_DEFAULTS)
    def get_frames_played_at(
        self, seconds: Iterable[SupportsFloat], **options: Unpack[FrameOptions]
    ) -> FrameBatch[Data]:
        """The frame that is displayed at each time."""
        return self.get_frames(Selection.times(seconds), **options)

    @public(INHERITED_DEFAULTS)
    def get_frames_played_in_range(
        self,
        start_seconds: float,
        stop_seconds: float,
        fps: float | None = None,
        **options: Unpack[FrameOptions],
    ) -> FrameBatch[Data]:
        """Each frame displayed in that range. With `fps`, samples the range at that rate."""
        return self.get_frames(Selection.during(start_seconds, stop_seconds, fps), **options)

    @public(INHERITED_DEFAULTS)
    def get_all_frames(
        self, fps: float | None = None, **options: Unpack[FrameOptions]
    ) -> FrameBatch[Data]:
        """Every frame. With `fps`, samples the video at that many frames per second."""
        selection = Selection.slice() if fps is None else Selection.during(fps=fps)
        return self.get_frames(selection, **options)

    @public()
    def get_indices(self, selection: Selection) -> list[int]:
        """The frame indices of a selection, clip after clip. Nothing is decoded."""
        return self._video.indices(selection._native)

    @public()
    def get_planes(self, selection: Selection) -> Planes[Data]:
        """The decoded planes, such as Y, U and V, with no option and no rotation applied."""
        parts = self._video.planes(selection._native)
        planes = [convert(plane, self._tensor_type) for plane in parts[0]]
        return Planes(planes, *timing_arrays(parts[0][0].shape[:-2], *parts[1:]))

    @public(INHERITED_DEFAULTS)
    def stream(
        self,
        selection: Selection | None = None,
        *,
        batch_size: int = 1,
        read_ahead: int = 2,
        **options: Unpack[FrameOptions],
    ) -> Iterator[FrameBatch[Data]]:
        """Batches of a selection, or of all frames, while a thread decodes up to `read_ahead` more.

        A batch with a damaged frame raises, and the iterator then goes on with the next.
        """
        selected, frame_format = _or_all(selection), self._format(options)
        batches = self._video.stream(selected, frame_format, batch_size, read_ahead)
        return map(partial(batch_of, tensor_type=self._tensor_type), batches)

    @public(ENCODING_DEFAULTS)
    def save(
        self,
        destination: Destination,
        selection: Selection | None = None,
        *,
        format: str | None = None,
        audio: bool = True,
        **options: Unpack[EncodingOptions],
    ) -> bytes | None:
        """Writes a selection, or all frames, as a new video with the decoder's crop and size.

        A range of time keeps its timestamps, and its sound unless `audio` is False. Any other
        selection is written at the video's average frame rate. The other arguments are those of
        `VideoWriter`. If the destination is None, this returns the file's bytes.
        """
        place, encoding = (
            resolve_destination(destination, format),
            encoding_of(options, audio=audio),
        )
        return self._video.save(_or_all(selection), self._format({}), place, encoding)

    def get_picture_metadata(self) -> PictureMetadata:
        """The pixel format, colour tags and dynamic range. The first call decodes a picture."""
        return PictureMetadata(**self._video.picture_metadata())

    @property
    def cpu_fallback(self) -> str | None:
        """Why frames for a CUDA device are decoded on the CPU and uploaded, once any have been."""
        return self._video.cpu_fallback()

    @public()
    def save_index(self, path: str | os.PathLike[str]) -> None:
        """Writes the frame index, for the argument `index`."""
        self._video.save_index(path)

    def _format(self, options: FrameOptions) -> _native.Format:
        return draw_format(overridden(self._options, options))

    def _frames(self, selection: Selection, options: FrameOptions) -> Parts:
        return self._video.frames(selection._native, self._format(options))

    def _clip(self, indices: Iterable[SupportsIndex], number: int) -> FrameBatch[Data]:
        """Frames with the random crop and flips that clip `number` of a selection would have."""
        frame_format = self._format({}).skip_clips(number)
        return batch_of(
            self._video.frames(self._at(indices)._native, frame_format), self._tensor_type
        )

    def _at(self, indices: Iterable[SupportsIndex]) -> Selection:
        listed, count = frame_numbers(indices), len(self)
        for index in listed:
            if not 0 <= index < count:
                self._video.check_end()
            if not -count <= index < count:
                raise IndexError(f"frame {index} is out of range: the video has {count} frames")
        return Selection.indices(index % count for index in listed)


def _or_all(selection: Selection | None) -> _native.Selection:
    return (Selection.slice() if selection is None else selection)._native


def _clamped(part: SupportsIndex | None) -> int | None:
    """Clamps a slice's start, stop or step to the 64 bits that the native code takes."""
    return None if part is None else max(-sys.maxsize, min(operator.index(part), sys.maxsize))
