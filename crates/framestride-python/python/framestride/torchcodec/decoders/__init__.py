"""Reading video, sound and images as PyTorch tensors."""

from typing import NoReturn

from ._audio import AudioDecoder, WavDecoder
from ._cuda import (
    CpuFallbackStatus,
    get_nvdec_cache_capacity,
    set_cuda_backend,
    set_nvdec_cache_capacity,
)
from ._images import (
    ImageMetadata,
    ImageReadMode,
    decode_avif,
    decode_gif,
    decode_heic,
    decode_image,
    decode_jpeg,
    decode_png,
    decode_webp,
    get_image_metadata,
)
from ._metadata import (
    AudioStreamHeaderMetadata,
    AudioStreamMetadata,
    ContainerMetadata,
    DemuxerMetadata,
    StreamMetadata,
    VideoStreamHeaderMetadata,
    VideoStreamMetadata,
    get_container_metadata,
)
from ._video import VideoDecoder

__all__ = [
    "AudioDecoder", "AudioStreamHeaderMetadata", "AudioStreamMetadata", "ContainerMetadata",
    "CpuFallbackStatus", "DemuxerMetadata", "ImageMetadata", "ImageReadMode", "SimpleVideoDecoder",
    "StreamMetadata", "VideoDecoder", "VideoStreamHeaderMetadata", "VideoStreamMetadata",
    "WavDecoder", "decode_avif", "decode_gif", "decode_heic", "decode_image", "decode_jpeg",
    "decode_png", "decode_webp", "get_container_metadata", "get_image_metadata",
    "get_nvdec_cache_capacity", "set_cuda_backend", "set_nvdec_cache_capacity",
]  # fmt: skip

SimpleVideoDecoder = VideoDecoder


class _PacketInterface:
    """The base of TorchCodec's unsupported classes, which can be imported but not constructed."""

    def __init__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} is part of TorchCodec's low-level packet interface, which "
            "framestride leaves out; use VideoDecoder or AudioDecoder"
        )


for _name in (
    "AudioCodecParameters", "AudioConverter", "AudioPacketDecoder", "AudioStream", "ColorConverter",
    "Demuxer", "FrameIndex", "Packet", "RawAudioSamples", "RawFrame", "VideoCodecParameters",
    "VideoPacketDecoder", "VideoStream",
):  # fmt: skip
    globals()[_name] = type(_name, (_PacketInterface,), {})
