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
    abs,
    add,
    angle,
    argmax,
    argmin,
    atan2,
    avg_pool2d,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    ceil,
    clamp,
    concat,
    conj,
    conv2d,
    cos,
    div,
    empty,
    eq,
    erf,
    exp,
    floor,
    fmod,
    from_dlpack,
    full,
    ge,
    gelu,
    get_limit,
    get_num_threads,
    gt,
    isnan,
    le,
    leaky_relu,
    load_safetensors,
    log,
    lt,
    matmul,
    max,
    max_pool2d,
    maximum,
    mean,
    min,
    minimum,
    mul,
    ne,
    neg,
    pad,
    pow,
    reciprocal,
    release_memory,
    relu,
    round,
    rsqrt,
    save_safetensors,
    set_limit,
    set_num_threads,
    sigmoid,
    sign,
    silu,
    sin,
    softmax,
    sqrt,
    stack,
    sub,
    sum,
    synchronize,
    tanh,
    trunc_div,
    where,
    zeros,
)  # fmt: skip
from ._options import Crop, FrameOptions, PixelBudget, RandomFlip, RandomResizedCrop
from ._repack import RepackOptions, RepackReport, repack
from ._selection import Selection
from ._video import VideoDecoder
from ._writing import AudioWriter, EncodingOptions, VideoWriter, save_audio, save_image

__all__ = [
    "AudioDecoder", "AudioMetadata", "AudioSamples", "AudioWriter", "Batch", "BatchList",
    "ContainerMetadata", "Crop", "DeviceInfo", "EncodingOptions", "Frame", "FrameBatch",
    "FrameOptions", "Graph", "MemoryStats", "PictureMetadata", "PixelBudget", "Planes",
    "RandomFlip", "RandomResizedCrop", "RepackOptions", "RepackReport", "Selection",
    "StreamMetadata", "Tensor", "VideoDecoder", "VideoMetadata", "VideoWriter", "__version__",
    "abs", "add", "angle", "argmax", "argmin", "atan2", "avg_pool2d", "bitwise_and", "bitwise_not",
    "bitwise_or", "bitwise_xor", "ceil", "clamp", "concat", "conj", "conv2d", "cos", "devices",
    "div", "empty", "eq", "erf", "exp", "fft", "floor", "fmod", "from_dlpack", "full", "ge", "gelu",
    "get_limit", "get_num_threads", "gt", "isnan", "le", "leaky_relu", "load_batch",
    "load_batch_list", "load_image_list", "load_images", "load_safetensors", "log", "lt", "matmul",
    "max", "max_pool2d", "maximum", "mean", "memory_stats", "min", "minimum", "mul", "ne", "neg",
    "pad", "pow", "probe", "reciprocal", "release_memory", "relu", "repack", "round", "rsqrt",
    "samplers", "save_audio", "save_image", "save_safetensors", "set_limit", "set_num_threads",
    "sigmoid", "sign", "signal", "silu", "sin", "softmax", "sqrt", "stack", "sub", "sum",
    "synchronize", "tanh", "trunc_div", "where", "zeros",
]  # fmt: skip

if TYPE_CHECKING:
    from . import decord as decord
    from . import ray as ray
    from . import torchcodec as torchcodec
else:

    def __getattr__(name: str) -> object:
        """The modules that stand on other packages are imported at their first use."""
        if name in ("decord", "ray", "torchcodec"):
            return _import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
