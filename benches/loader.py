"""Clips per second through a DataLoader: the training example's, and TorchCodec's."""

import argparse
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from timing import best_milliseconds
from torchcodec.decoders import VideoDecoder
from torchcodec.samplers import clips_at_random_indices
from torchcodec_peer import DEVIATION, MEAN
from train import FRAMES, SIDE, STRIDE, load_clip, one_thread

CLIPS = 96


def load_with_torchcodec(path: Path) -> torch.Tensor:
    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)
    [clip] = clips_at_random_indices(
        decoder, num_frames_per_clip=FRAMES, num_indices_between_frames=STRIDE
    ).data
    size = 128, 128 * clip.shape[3] // clip.shape[2]
    clip = torch.nn.functional.interpolate(clip, size, mode="bilinear", antialias=True)
    top, left = (random.randint(0, side - SIDE) for side in size)
    clip = clip[..., top : top + SIDE, left : left + SIDE]
    clip = clip.flip(-1) if random.random() < 0.5 else clip
    return clip.div(255).sub_(MEAN).div_(DEVIATION).transpose(0, 1)


@dataclass
class Clips:
    load: Callable[[Path], torch.Tensor]
    path: Path

    def __len__(self) -> int:
        return CLIPS

    def __getitem__(self, index: int) -> torch.Tensor:
        random.seed(index)
        torch.manual_seed(index)
        return self.load(self.path)


def main(paths: Sequence[Path]) -> None:
    workers = {"num_workers": len(os.sched_getaffinity(0)), "persistent_workers": True}
    for path in paths:
        loaders = [
            torch.utils.data.DataLoader(Clips(load, path), 8, worker_init_fn=one_thread, **workers)
            for load in (load_clip, load_with_torchcodec)
        ]
        times = best_milliseconds([partial(list, loader) for loader in loaders], rounds=3)
        own, peer = (CLIPS * 1e3 / time for time in times)
        print(f"{path.stem:<24}{own:6.1f} clips/s   TorchCodec {peer:6.1f}   {own / peer:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    main(parser.parse_args().clips)
