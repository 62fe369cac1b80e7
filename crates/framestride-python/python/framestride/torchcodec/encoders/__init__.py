"""Writing video, sound and images. A file appears only when it is complete."""

from ._images import JpegEncoder, PngEncoder
from ._one_shot import AudioEncoder, VideoEncoder
from ._streams import AudioStream, Encoder, VideoStream

__all__ = [
    "AudioEncoder", "AudioStream", "Encoder", "JpegEncoder", "PngEncoder", "VideoEncoder",
    "VideoStream",
]  # fmt: skip
