"""Video to tensors, layouts and FFTs, on the CPU and on any GPU.

    decoder = framestride.VideoDecoder("clip.mp4", size=(224, 224), tensor_type=torch.Tensor)
    frames = decoder[0:90:3]

Any DLPack object is accepted where a tensor is. A function that is given `out` returns it.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import _methods, _pytorch, fft, samplers, signal  # noqa: F401
from ._audio import AudioDecoder, AudioSamples
from ._batch import Batch, BatchList, load_batch, load_batch_list, load_image_list, load_images
from ._devices import DeviceInfo, MemoryStats, devices, memory_stats
from ._elementwise import *  # noqa: F403
from ._elementwise import __all__ as __all__
from ._frames import Frame, FrameBatch, Planes
from ._graph import Graph
from ._metadata import (
    AudioMetadata,
    ContainerMetadata,
    PictureMetadata,
    StreamMetadata,
    VideoMetadata,
    probe,
)
from ._native import (
    Tensor,
    __version__,
    argmax,
    argmin,
    avg_pool2d,
    concat,
    conv2d,
    empty,
    from_dlpack,
    full,
    get_limit,
    get_num_threads,
    load_safetensors,
    matmul,
    max,
    max_pool2d,
    mean,
    min,
    pad,
    release_memory,
    save_safetensors,
    set_limit,
    set_num_threads,
    softmax,
    stack,
    sum,
    synchronize,
    zeros,
)
from ._options import Crop, FrameOptions, PixelBudget, RandomFlip, RandomResizedCrop
from ._repack import RepackOptions, RepackReport, repack
from ._selection import Selection
from ._video import VideoDecoder
from ._writing import AudioWriter, EncodingOptions, VideoWriter, save_audio, save_image

# This extends the imported list of element-wise functions, in the form that type checkers follow.
__all__ += [
    "AudioDecoder", "AudioMetadata", "AudioSamples", "AudioWriter", "Batch", "BatchList",
    "ContainerMetadata", "Crop", "DeviceInfo", "EncodingOptions", "Frame", "FrameBatch",
    "FrameOptions", "Graph", "MemoryStats", "PictureMetadata", "PixelBudget", "Planes",
    "RandomFlip", "RandomResizedCrop", "RepackOptions", "RepackReport", "Selection",
    "StreamMetadata", "Tensor", "VideoDecoder", "VideoMetadata", "VideoWriter", "__version__",
    "argmax", "argmin", "avg_pool2d", "concat", "conv2d", "devices", "empty", "fft", "from_dlpack",
    "full", "get_limit", "get_num_threads", "load_batch", "load_batch_list", "load_image_list",
    "load_images", "load_safetensors", "matmul", "max", "max_pool2d", "mean", "memory_stats", "min",
    "pad", "probe", "release_memory", "repack", "samplers", "save_audio", "save_image",
    "save_safetensors", "set_limit", "set_num_threads", "signal", "softmax", "stack", "sum",
    "synchronize", "zeros",
]  # fmt: skip

if TYPE_CHECKING:
    from . import decord as decord
    from . import ray as ray
    from . import torchcodec as torchcodec
else:

    def __getattr__(name: str) -> object:
        """Imports the modules that concern other packages at their first use."""
        if name in ("decord", "ray", "torchcodec"):
            return _import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
