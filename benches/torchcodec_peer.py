"""The main job, as a user of TorchCodec would write it for speed."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torchcodec.decoders import VideoDecoder

CORES = len(os.sched_getaffinity(0))
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
# TorchCodec's colour conversion is up to three levels of 255 from the exact formula.
MAX_MEAN_DIFFERENCE = 3 / 255 / 0.224


def normalised(frames: torch.Tensor, side: int) -> torch.Tensor:
    resized = torch.nn.functional.interpolate(frames, side, mode="bilinear", antialias=True)
    return resized.div(255).sub_(MEAN).div_(DEVIATION)


def frames(clip: Path, indices: list[int], side: int, codec_threads: int) -> torch.Tensor:
    # Approximate seeking spares a scan, but needs the count of frames that only an MP4 states.
    seek_mode = "approximate" if clip.suffix == ".mp4" else "exact"
    decoder = VideoDecoder(clip, seek_mode=seek_mode, num_ffmpeg_threads=codec_threads)
    return normalised(decoder.get_frames_at(indices).data, side)


def settings(clip: Path, count: int, side: int) -> list[Callable[[], torch.Tensor]]:
    """Two ways to do the job: one multithreaded decoder, or one decoder for each core."""
    indices = np.linspace(0, len(VideoDecoder(clip)) - 1, count).round().astype(int)
    parts = np.array_split(indices, min(count, CORES))

    def in_parallel() -> torch.Tensor:
        with ThreadPoolExecutor(len(parts)) as pool:
            return torch.cat(
                list(pool.map(lambda part: frames(clip, part.tolist(), side, 1), parts))
            )

    return [lambda: frames(clip, indices.tolist(), side, 0), in_parallel]


def require_same(theirs: torch.Tensor, ours: torch.Tensor) -> None:
    worst = (theirs - ours).abs().mean((-3, -2, -1)).max().item()
    if not worst < MAX_MEAN_DIFFERENCE:
        raise SystemExit(f"a frame differs from TorchCodec's by {worst:.3f} on average")
