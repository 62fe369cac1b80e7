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
from ._model import MethodInfo, Model, Timing, ValueInfo
from ._native import (
    Tensor,
    __version__,
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    argmax,
    argmin,
    argsort,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    concat,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    cumsum,
    empty,
    from_dlpack,
    full,
    gather,
    get_limit,
    get_num_threads,
    grid_sample,
    group_norm,
    index_select,
    interpolate,
    layer_norm,
    load_safetensors,
    log_softmax,
    matmul,
    max,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    mean,
    min,
    pad,
    prod,
    release_memory,
    rms_norm,
    save_safetensors,
    scaled_dot_product_attention,
    scatter,
    scatter_add,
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
from ._sorting import Sorted, sort, topk
from ._video import VideoDecoder
from ._writing import AudioWriter, EncodingOptions, VideoWriter, save_audio, save_image

# This extends the imported list of element-wise functions, in the form that type checkers follow.
__all__ += [
    "AudioDecoder", "AudioMetadata", "AudioSamples", "AudioWriter", "Batch", "BatchList",
    "ContainerMetadata", "Crop", "DeviceInfo", "EncodingOptions", "Frame", "FrameBatch",
    "FrameOptions", "Graph", "MemoryStats", "MethodInfo", "Model", "PictureMetadata", "PixelBudget",
    "Planes", "RandomFlip", "RandomResizedCrop", "RepackOptions", "RepackReport", "Selection",
    "Sorted", "StreamMetadata", "Tensor", "Timing", "ValueInfo", "VideoDecoder", "VideoMetadata",
    "VideoWriter", "__version__", "adaptive_avg_pool1d", "adaptive_avg_pool2d",
    "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d",
    "argmax", "argmin", "argsort", "avg_pool1d", "avg_pool2d", "avg_pool3d", "concat", "conv1d",
    "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "cumsum",
    "devices", "empty", "fft", "from_dlpack", "full", "gather", "get_limit", "get_num_threads",
    "grid_sample", "group_norm", "index_select", "interpolate", "layer_norm", "load_batch",
    "load_batch_list", "load_image_list", "load_images", "load_safetensors", "log_softmax",
    "matmul", "max", "max_pool1d", "max_pool2d", "max_pool3d", "mean", "memory_stats", "min", "pad",
    "probe", "prod", "release_memory", "repack", "rms_norm", "samplers", "save_audio", "save_image",
    "save_safetensors", "scaled_dot_product_attention", "scatter", "scatter_add", "set_limit",
    "set_num_threads", "signal", "softmax", "sort", "stack", "sum", "synchronize", "topk", "zeros",
]  # fmt: skip

if TYPE_CHECKING:
    from . import decord as decord
    from . import ray as ray
    from . import torchcodec as torchcodec
else:

    def __getattr__(name: str) -> object:
        """Imports the modules that concern other packages at their first use."""
        absent = f"module {__name__!r} has no attribute {name!r}"
        if name not in ("decord", "ray", "torchcodec"):
            raise AttributeError(absent)
        try:
            return _import_module(f".{name}", __name__)
        except ModuleNotFoundError as error:
            # `hasattr` catches only an AttributeError.
            raise AttributeError(f"{absent}, since it needs the package {error.name}") from error
