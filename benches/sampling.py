"""Times the sampling jobs of a data loader on each codec, alternating with TorchCodec.

Both sides open the file anew each time, and give normalised frames of 224x224. TorchCodec uses the
faster of its two thread settings. It has nothing like `within`, so it reads the exact frames in
those rows too.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import framestride as fs
import numpy as np
import torch
import torchcodec_peer as peer
from timing import best_milliseconds

FRAMES = 8
SIDE = 224
BATCH_ROWS = 32
# A clip for action recognition, and two frames half a second apart for a robot's policy.
CLIP_OFFSETS = range(0, 64, 4)
PAIR_OFFSETS = (0, 15)


def sample(clip: Path, selection: fs.Selection) -> fs.FrameBatch:
    return fs.VideoDecoder(clip, size=(SIDE, SIDE), normalize="imagenet").get_frames(selection)


def show(clip: Path, job: str, own: float, theirs: float) -> None:
    times = f"{own:7.1f} ms   TorchCodec {theirs:7.1f} ms   {theirs / own:.2f}x"
    print(f"{clip.stem:<20}{job:<26}{times}", flush=True)


def time_sampling(clip: Path) -> None:
    exact = fs.Selection.uniform(FRAMES)
    # Frames that move by at most half their spacing still cover the video evenly.
    tolerance = fs.VideoDecoder(clip).metadata.duration_seconds / (FRAMES - 1) / 2
    selections = {"exact": exact, f"within {tolerance:.2f} s": exact.within(seconds=tolerance)}
    for selection in selections.values():
        frames = sample(clip, selection)
        taken = [int(index) for index in frames.indices]
        peer.require_same(peer.frames(clip, taken, SIDE, 0), torch.from_dlpack(frames.data))

    ours = [partial(sample, clip, selection) for selection in selections.values()]
    times = best_milliseconds([*ours, *peer.settings(clip, FRAMES, SIDE)])
    for name, own in zip(selections, times, strict=False):
        show(clip, f"{FRAMES} frames, {name}", own, min(times[len(ours) :]))


def time_batch(clip: Path, name: str, offsets: Sequence[int]) -> None:
    """Each row has its own random start, and opens the file as if it were another."""
    starts = np.random.default_rng(0).integers(
        len(fs.VideoDecoder(clip)) - offsets[-1], size=BATCH_ROWS
    )
    rows = [[start + offset for offset in offsets] for start in starts.tolist()]

    def ours() -> torch.Tensor:
        selections = [fs.Selection.indices(row) for row in rows]
        batch = fs.load_batch(
            [clip] * len(rows), selections, size=(SIDE, SIDE), normalize="imagenet"
        )
        return torch.from_dlpack(batch.data)

    def theirs() -> torch.Tensor:
        with ThreadPoolExecutor(peer.CORES) as pool:
            return torch.stack(list(pool.map(lambda row: peer.frames(clip, row, SIDE, 1), rows)))

    peer.require_same(theirs(), ours())
    show(clip, f"{BATCH_ROWS} {name}", *best_milliseconds([ours, theirs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--action", type=Path, required=True, help="a small video, for clips")
    parser.add_argument("--robot", type=Path, required=True, help="one with short GOPs, for pairs")
    parser.add_argument("clips", type=Path, nargs="+")
    arguments = parser.parse_args()
    for clip in arguments.clips:
        time_sampling(clip)
    time_batch(arguments.action, f"clips of {len(CLIP_OFFSETS)} frames", CLIP_OFFSETS)
    time_batch(arguments.robot, "pairs of frames", PAIR_OFFSETS)


if __name__ == "__main__":
    main()
