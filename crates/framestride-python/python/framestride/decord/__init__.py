"""decord's `VideoReader`, on framestride's engine.

from framestride.decord import VideoReader

frames = VideoReader("clip.mp4").get_batch([0, 30, 60]).asnumpy()
"""

from .._stand_ins import install_as
from . import bridge
from ._reader import DECORDError, VideoReader, cpu, gpu

__all__ = ["DECORDError", "VideoReader", "__version__", "bridge", "cpu", "gpu", "install"]

__version__ = "0.6.0"
"""The release of decord that this follows."""


def install() -> None:
    """Makes `import decord` give this package, here and in the workers of `multiprocessing`."""
    install_as("decord")
