"""TorchCodec's interface, on framestride's engine. It needs PyTorch.

    from framestride.torchcodec.decoders import VideoDecoder

    frames = VideoDecoder("clip.mp4").get_frames_at([0, 30, 60]).data

Libraries that import `torchcodec` themselves get this package after `install()`.
"""

from .. import _native
from .._stand_ins import install_as
from . import decoders, encoders, samplers, transforms
from ._frames import AudioSamples, Frame, FrameBatch

__all__ = [
    "AudioSamples", "Frame", "FrameBatch", "__version__", "decoders", "encoders",
    "ffmpeg_major_version", "install", "samplers", "transforms",
]  # fmt: skip

__version__ = "1.0.0"
"""The release of TorchCodec that this follows."""
ffmpeg_major_version = _native.FFMPEG_MAJOR_VERSION


def install() -> None:
    """Makes `import torchcodec` give this package, here and in the workers of `multiprocessing`.

    TorchCodec need not be installed. Call this before importing the libraries that use it, since
    they look for it only once.
    """
    install_as("torchcodec")
