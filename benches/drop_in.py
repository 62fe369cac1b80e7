"""Times `get_frames_at` through `framestride.torchcodec`, alternating with our own decoder.

Both open the file anew each time, and give frames of `uint8` at full size as PyTorch's tensors.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import framestride as fs
import torch
from framestride.torchcodec.decoders import VideoDecoder
from timing import best_milliseconds

FRAMES = 16


def own(clip: Path, indices: list[int]) -> torch.Tensor:
    return fs.VideoDecoder(clip, tensor_type=torch.Tensor).get_frames_at(indices).data


def drop_in(clip: Path, indices: list[int]) -> torch.Tensor:
    return VideoDecoder(clip).get_frames_at(indices).data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine")
    parser.add_argument("clips", type=Path, nargs="+")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.processor_time else time.perf_counter

    for clip in arguments.clips:
        indices = fs.VideoDecoder(clip).get_indices(fs.Selection.uniform(FRAMES))
        if not torch.equal(own(clip, indices), drop_in(clip, indices)):
            raise SystemExit(f"{clip}: the two interfaces give different frames")
        jobs = [partial(read, clip, indices) for read in (own, drop_in)]
        direct, through = best_milliseconds(jobs, arguments.rounds, clock)
        times = f"{direct:7.1f} ms   framestride.torchcodec {through:7.1f} ms"
        print(f"{clip.stem:<24}{times}   {through / direct - 1:+.1%}", flush=True)


if __name__ == "__main__":
    main()
